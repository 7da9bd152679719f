import { Lazy } from '../../base/lazy.ts';
import { TableMemory } from '../../base/memory.ts';
import { ALARMS_FOLDER, type RuleConfig } from '../../readings/rules/config.ts';
import { RunningSet, type Reporting } from '../feature.ts';
import type { Services } from '../services.ts';
import { usesHomeAssistant } from './home-assistant.ts';

/** The status lists no more alarms than this. Each rule's own counts have them all. */
const MAX_LISTED_ALARMS = 100;

export function rulesFeature(services: Services): Reporting<'rules' | 'alarms'> {
  const store = new Lazy(async () => (await import('../../readings/rules/alarm-store.ts')).AlarmStore.open(services));
  /** Home Assistant shows an alarm that has had no message as unknown. */
  let reportsFirstState = false;
  const shared = {
    memory: new TableMemory(services.storage.context.memory),
    reportsFirstState: () => reportsFirstState,
    waitingBytes: 0,
  };
  const rules = new RunningSet(
    ({ name }: RuleConfig) => name,
    async (config) => {
      const { RuleRunner } = await import('../../readings/rules/runner.ts');
      return new RuleRunner(services, config, await store.get(), shared);
    },
  );

  return {
    prepare: async (config) => {
      const tables = config.rule;
      const isUsed = tables.length + rules.items().length > 0 || (await services.storage.mayHold(ALARMS_FOLDER));
      const alarms = isUsed ? await store.get() : undefined;
      const commit = async (): Promise<void> => {
        reportsFirstState = usesHomeAssistant(config);
        await rules.apply(tables);
        alarms?.prune(tables);
      };
      return { commit };
    },
    status: () => ({
      rules: rules.statuses(),
      alarms: rules
        .items()
        .flatMap((rule) => rule.alarms())
        .slice(0, MAX_LISTED_ALARMS),
    }),
    stop: () => rules.apply([]),
  };
}
