import { UserError } from '../../base/errors.ts';
import { quote } from '../../base/logger.ts';
import { type ComponentConfig, ORIGIN_PREFIX } from '../../components/config.ts';
import type { SetAside } from '../../components/set-aside.ts';
import { Orphans } from '../../log/orphans.ts';
import { type Part, RunningSet } from '../part.ts';
import type { Services } from '../services.ts';

export function componentsPart(services: Services): Part {
  const { broker, journal } = services;
  let aside: Promise<SetAside> | undefined;
  let stopCapturing: (() => void) | undefined;
  const orphans = new Orphans(services, {
    noun: 'component',
    prefix: ORIGIN_PREFIX,
    advice: (name) => `Put it back within a day, or run "ferrule component forget ${name}".`,
  });

  const openSetAside = (): Promise<SetAside> =>
    (aside ??= import('../../components/set-aside.ts').then(({ SetAside }) => SetAside.open(services)));
  const components = new RunningSet(
    ({ name }: ComponentConfig) => name,
    async (config) =>
      new (await import('../../components/component.ts')).Component(services, config, await openSetAside()),
  );

  return {
    apply: async ({ component }) => {
      // The capture is kept here, so that there is no gap in it while a reload restarts a bolt.
      const stopLast = stopCapturing;
      stopCapturing = broker.capture(journal, [...new Set(component.flatMap(({ subscribe }) => subscribe))]);
      stopLast?.();
      orphans.update(component.filter(({ kind }) => kind === 'bolt').map(({ name }) => name));
      await components.apply(component);
    },
    status: () => ({ components: components.items().map((component) => component.status()) }),
    warnings: () => orphans.warnings(),
    commands: {
      'component-forget': ({ name }) => {
        const text = orphans.forget(String(name));
        if (text === undefined)
          throw new UserError('only a bolt that has been taken out of the config can be forgotten');
        return text;
      },
      'component-set-aside': async ({ name }, call) => {
        for await (const item of (await openSetAside()).items()) {
          if ((name === undefined || name === item.component) && !call.emit(item)) await call.drained();
        }
      },
      'component-retry': async ({ name }) => {
        if (components.get(String(name))?.status().kind !== 'bolt') {
          throw new UserError(
            `the config has no bolt ${quote(String(name))}. \`ferrule status\` lists the components.`,
          );
        }
        return `${await (await openSetAside()).retry(String(name))} set aside will be sent again`;
      },
      'component-discard': async ({ name }) => {
        const count = (await openSetAside()).discard(String(name));
        if (count === 0) throw new UserError(`nothing has been set aside by ${quote(String(name))}`);
        return `${count} set aside were discarded`;
      },
    },
    stop: async () => {
      orphans.stop();
      await components.apply([]);
    },
  };
}
