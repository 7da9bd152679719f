import { UserError } from '../../base/errors.ts';
import { TimeSlice } from '../../base/time-slice.ts';
import { SUMMARY_PREFIX, type SummaryConfig } from '../../readings/summaries/config.ts';
import { ConfiguredChannels, openConfiguredChannel } from '../../streams/configured-channels.ts';
import { RunningSet, type Reporting } from '../feature.ts';
import type { Services } from '../services.ts';

export function summariesFeature(services: Services): Reporting<'summaries'> {
  const channels = new ConfiguredChannels(services, { noun: 'summary', filtersKey: 'of', prefix: SUMMARY_PREFIX });
  const slice = new TimeSlice(services.clock);
  let count = 0;
  const summaries = new RunningSet(
    ({ name }: SummaryConfig) => name,
    async (config) => {
      const { Summary } = await import('../../readings/summaries/summary.ts');
      const channel = openConfiguredChannel(services.journal, SUMMARY_PREFIX + config.name, [config.of]);
      return new Summary(services, config, channel, slice, () => count);
    },
  );

  return {
    prepare: async ({ summary: tables }) => ({
      commit: () => {
        count = tables.length;
        return channels.update(new Map(tables.map(({ name, of }) => [name, [of]])), () => summaries.apply(tables));
      },
    }),
    status: () => ({ summaries: summaries.statuses() }),
    warnings: () => channels.warnings(),
    commands: {
      'summary-forget': ({ name }) => {
        const text = channels.forget(name);
        if (text !== undefined) return text;
        throw new UserError('that summary has no backlog that the config leaves out, so there is nothing to forget');
      },
    },
    stop: () => {
      channels.stop();
      return summaries.apply([]);
    },
  };
}
