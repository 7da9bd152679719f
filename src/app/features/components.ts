import { UserError } from '../../base/errors.ts';
import { Lazy } from '../../base/lazy.ts';
import { quote } from '../../base/logger.ts';
import { ADDRESS_PREFIX, boltFilters, ORIGIN_PREFIX, type ComponentConfig } from '../../components/config.ts';
import { ConfiguredChannels } from '../../streams/configured-channels.ts';
import { RunningSet, type Reporting } from '../feature.ts';
import type { Services } from '../services.ts';

export function componentsFeature(services: Services): Reporting<'components'> {
  const channels = new ConfiguredChannels(services, {
    noun: 'component',
    filtersKey: 'subscribe',
    prefix: ORIGIN_PREFIX,
    isPrivate: (filter) => filter.startsWith(ADDRESS_PREFIX),
  });
  const deadLetters = new Lazy(async () =>
    (await import('../../components/dead-letters.ts')).BoltDeadLetters.open(services),
  );
  const components = new RunningSet(
    ({ name }: ComponentConfig) => name,
    async (config) =>
      new (await import('../../components/component.ts')).Component(services, config, await deadLetters.get()),
  );

  return {
    prepare: async ({ component }) => {
      if (component.length > 0) await deadLetters.get();
      const bolts = component.filter(({ kind }) => kind === 'bolt');
      const filters = new Map(bolts.map((bolt) => [bolt.name, boltFilters(bolt)]));
      return { commit: () => channels.update(filters, () => components.apply(component)) };
    },
    status: () => ({ components: components.statuses() }),
    warnings: () => channels.warnings(),
    commands: {
      'component-forget': ({ name }) => {
        const text = channels.forget(name);
        if (text === undefined)
          throw new UserError('that bolt has no backlog that the config leaves out, so there is nothing to forget');
        return text;
      },
      'component-set-aside': async ({ name }, caller) => (await deadLetters.get()).list(caller, name),
      'component-retry': async ({ name }) => {
        if (components.get(name)?.status().kind !== 'bolt') {
          throw new UserError(`the config has no bolt ${quote(name)}. \`ferrule status\` lists the components.`);
        }
        return `${await (await deadLetters.get()).retry(name)} set aside will be sent again`;
      },
      'component-discard': async ({ name }) => {
        const count = (await deadLetters.get()).of(name).discard();
        if (count === 0) throw new UserError(`nothing has been set aside by ${quote(name)}`);
        return `${count} set aside were discarded`;
      },
    },
    stop: async () => {
      channels.stop();
      await components.apply([]);
    },
  };
}
