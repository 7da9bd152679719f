import type { Hub } from '../../protocols/zbus/hub.ts';
import { CHANNEL_PREFIX, STREAMS_FOLDER, streamStatus } from '../../protocols/zbus/status.ts';
import type { Part } from '../part.ts';
import type { Services } from '../services.ts';

/** Declared streams capture their topics whether or not a zbus listener is configured. */
export function streamsPart(services: Services): Part {
  const { storage, journal } = services;
  let opening: Promise<Hub> | undefined;
  let hub: Hub | undefined;
  const open = (): Promise<Hub> =>
    (opening ??= import('../../protocols/zbus/hub.ts').then(async ({ openHub }) => (hub = await openHub(services))));

  return {
    apply: async () => {
      const hasChannels = [...journal.channels.keys()].some((name) => name.startsWith(CHANNEL_PREFIX));
      if (hasChannels || (await storage.context.disk.list(STREAMS_FOLDER)).length > 0) await open();
    },
    status: () => {
      const named = [...(hub?.catalog.streams.values() ?? [])].map((one) => streamStatus(one.name, one.stream, one));
      return { streams: hub === undefined ? [streamStatus('journal', journal)] : named };
    },
    commands: {
      stream: async (args, call) =>
        (await import('../../protocols/zbus/control.ts')).runStreamCommand(await open(), args, call),
    },
    protocols: {
      zbus: async (context) => (await import('../../protocols/zbus/service.ts')).serveZbus(context, await open()),
    },
    stop: async () => (await opening)?.catalog.close(),
  };
}
