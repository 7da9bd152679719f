/** The gateway's half of `ferrule sub`, `pub`, `tap` and `release`. */
import { every } from '../base/clock.ts';
import { quote } from '../base/logger.ts';
import type { Message } from '../base/message.ts';
import { filterProblem } from '../base/topic.ts';
import type { Arguments, Call } from '../platform/control.ts';
import type { Inspection } from './context.ts';
import type { SubEvent } from './events.ts';
import { lendPort, requireDevice, tapPort } from './ports.ts';
import { publish } from './publish.ts';
import { Refused } from './refused.ts';
import { Pace } from './watcher.ts';

const OWNER = { clientId: '$control', trusted: true };
const MAX_BACKLOG_BYTES = 2 ** 20;
const REPORT_SKIPPED_MS = 1000;

export async function sub({ broker, clock }: Inspection, args: Arguments, call: Call): Promise<void> {
  const filter = String(args.filter);
  const problem = filterProblem(filter);
  if (problem !== undefined) throw new Refused(400, `the filter ${quote(filter)} ${problem}`);
  const pace = new Pace(call, MAX_BACKLOG_BYTES);
  const send = (message: Message, retained: boolean): void => {
    if (!pace.admits(1)) return;
    call.emit({ topic: message.topic.name, base64: message.payload().toString('base64'), retained } satisfies SubEvent);
  };
  const link = broker.connect(OWNER, { deliver: (message) => send(message, false) });
  link.subscribe(filter, { qos: 0 });
  call.emit({ subscribed: true } satisfies SubEvent);
  for (const message of link.retained(filter)) {
    send(message, true);
    if (call.backlog() > MAX_BACKLOG_BYTES / 2) await call.drained();
  }
  const timer = every(clock, REPORT_SKIPPED_MS, () => pace.admits(0));
  await call.closed;
  timer.cancel();
  link.close();
}

/** Resolves to a warning, if the message is a command that no device is there to take. */
export async function pub(inspection: Inspection, args: Arguments): Promise<string | undefined> {
  const topic = String(args.topic);
  const link = inspection.broker.connect(OWNER);
  const payload = Buffer.from(String(args.base64), 'base64');
  await publish(inspection, link, topic, payload, args.retain === true).finally(() => link.close());
  const name = /^dev\/([^/]+)\/down(\/|$)/.exec(topic)?.[1];
  const isUnknown = name !== undefined && !inspection.broker.devices.has(name);
  return isUnknown ? `published, but there is no device ${quote(name)} now. \`ferrule status\` lists them.` : undefined;
}

export function tap(inspection: Inspection, args: Arguments, call: Call): Promise<void> {
  const name = String(args.device);
  requireDevice(inspection, name);
  return tapPort(inspection, name, call, MAX_BACKLOG_BYTES);
}

export function release(inspection: Inspection, args: Arguments, call: Call): Promise<void> {
  return lendPort(inspection, String(args.device), call);
}
