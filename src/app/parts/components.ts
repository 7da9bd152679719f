import type { Timer } from '../../base/clock.ts';
import { type ComponentConfig, ORIGIN_PREFIX } from '../../components/config.ts';
import type { SetAside } from '../../components/set-aside.ts';
import { type Part, RunningSet } from '../part.ts';
import type { Services } from '../services.ts';

/** A reload that fails is undone, so a bolt's backlog is not given up the moment that it leaves the config. */
const FORGET_AFTER_MS = 10_000;

export function componentsPart(services: Services): Part {
  const { broker, journal, clock, logger } = services;
  let aside: Promise<SetAside> | undefined;
  let stopCapturing: (() => void) | undefined;
  let forgetting: Timer | undefined;

  const openSetAside = (): Promise<SetAside> =>
    (aside ??= import('../../components/set-aside.ts').then(({ SetAside }) => SetAside.open(services)));
  const components = new RunningSet(
    ({ name }: ComponentConfig) => name,
    async (config) =>
      new (await import('../../components/component.ts')).Component(services, config, await openSetAside()),
  );

  /** A channel that nobody reads would keep the journal from ever being trimmed. */
  function forgetOthers(bolts: readonly ComponentConfig[]): void {
    const isWanted = (channel: string): boolean => bolts.some(({ name }) => channel === ORIGIN_PREFIX + name);
    const unwanted = [...journal.channels.values()].filter(
      ({ name }) => name.startsWith(ORIGIN_PREFIX) && !isWanted(name),
    );
    forgetting?.cancel();
    if (unwanted.length === 0) return;
    forgetting = clock.after(FORGET_AFTER_MS, () => {
      for (const { name, pending } of unwanted) {
        const bolt = name.slice(ORIGIN_PREFIX.length);
        if (pending > 0)
          logger.warn(`component ${bolt} is no longer a bolt, so ${pending} messages no longer wait for it`);
        journal.removeChannel(name);
      }
    });
  }

  return {
    apply: async ({ component }) => {
      // The capture is kept here, so that there is no gap in it while a reload restarts a bolt.
      const stopLast = stopCapturing;
      stopCapturing = broker.capture(journal, [...new Set(component.flatMap(({ subscribe }) => subscribe))]);
      stopLast?.();
      forgetOthers(component.filter(({ kind }) => kind === 'bolt'));
      await components.apply(component);
    },
    status: () => ({ components: components.items().map((component) => component.status()) }),
    commands: {
      'component-set-aside': async ({ name }, call) => {
        for await (const item of (await openSetAside()).items()) {
          if ((name === undefined || name === item.component) && !call.emit(item)) await call.drained();
        }
      },
    },
    stop: async () => {
      forgetting?.cancel();
      await components.apply([]);
    },
  };
}
