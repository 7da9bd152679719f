import type { ArgsOf, ResultOf } from '../../api/commands.ts';
import type { Caller } from '../../api/events.ts';
import { EnvelopeRenderer } from '../../base/envelope.ts';
import { BAD_REQUEST, RequestError } from '../../base/errors.ts';
import { TableMemory } from '../../base/memory.ts';
import type { Message } from '../../base/message.ts';
import { DryRun, isDerived } from '../../readings/dry-run.ts';
import { jsonOf } from '../../readings/source.ts';
import { queryHistory } from '../../streams/history.ts';
import { parseConfig } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import type { Services } from '../services.ts';

/** Sends one line of JSON for each message that the summaries and rules would have published. */
export async function tryConfig(
  { id, clock, journal, storage }: Services,
  running: Config,
  { from, to = Infinity, rule, summary }: ArgsOf<'try'>,
  caller: Caller<string>,
): Promise<ResultOf<'try'>> {
  if ((from ?? 0) > to) throw new RequestError(BAD_REQUEST, 'to is before from');
  const config = (rule ?? summary) === undefined ? running : parseConfig({ id, rule, summary }, {});
  if (config.rule.length + config.summary.length === 0) {
    throw new RequestError(BAD_REQUEST, 'the config has no [[rule]] and no [[summary]] to try');
  }
  const envelopes = new EnvelopeRenderer();
  const emit = (message: Message): void => {
    const { topic, wallMs } = message;
    caller.emit(
      `{"topic":${JSON.stringify(topic.name)},"ts":${wallMs},"payload":${jsonOf(envelopes.render(message))}}`,
    );
  };
  let isOpen = true;
  void caller.closed.then(() => {
    isOpen = false;
  });

  let run: DryRun | undefined;
  const visit = (message: Message): void => {
    if (isDerived(message)) return;
    run ??= new DryRun(config, message, new TableMemory(storage.context.memory), emit);
    run.push(message);
  };
  try {
    await queryHistory(journal, { fromMs: from, toMs: to }, visit, () => caller.drained().then(() => isOpen));
    run?.finish(Math.min(to, clock.wallMs()));
  } finally {
    run?.close();
  }
  const rules = run?.rules.map(({ name, rule }) => ({
    name,
    evaluated: rule.evaluated,
    nulls: rule.nulls,
    problem: rule.whyUnwatched(),
  }));
  return { readings: run?.readings ?? 0, rules: rules ?? [] };
}
