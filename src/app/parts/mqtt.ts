import { version } from 'ferrule:build';
import type { SessionRecord } from '../../core/sessions/session-store.ts';
import type { Sessions } from '../../core/sessions/sessions.ts';
import type { Store } from '../../log/store.ts';
import type { ListenerContext } from '../../protocols/listener.ts';
import type { MqttConfig } from '../../protocols/mqtt/config.ts';
import type { MqttContext, MqttShared } from '../../protocols/mqtt/context.ts';
import { Figures } from '../../protocols/mqtt/figures.ts';
import type { Part } from '../part.ts';
import type { Services } from '../services.ts';

/** Sessions are loaded at the start if any are stored, and all else for the first client. */
export function mqttPart(services: Services): Part {
  const figures = new Figures(services.clock, services.broker, version);
  const policy = { whenFull: 'drop-oldest' as 'drop-oldest' | 'refuse', maxStored: 0 };
  let settings: MqttConfig;
  let store: Store<SessionRecord>;
  let sessions: Promise<Sessions> | undefined;
  let shared: Promise<MqttShared> | undefined;

  const loadSessions = (): Promise<Sessions> =>
    (sessions ??= import('../../core/sessions/sessions.ts').then(
      ({ Sessions }) => (figures.sessions = new Sessions({ ...services, policy }, store)),
    ));

  async function loadShared(): Promise<MqttShared> {
    const { FanOut } = await import('../../wire/mqtt/fan-out.ts');
    return { settings: () => settings, traffic: figures.traffic, sessions: await loadSessions(), fanOut: new FanOut() };
  }

  const contextFor = async (listener: ListenerContext): Promise<MqttContext> => ({
    ...listener,
    mqtt: await (shared ??= loadShared()),
  });

  return {
    apply: async ({ mqtt, storage }) => {
      settings = mqtt;
      Object.assign(policy, { whenFull: storage.when_full, maxStored: mqtt.maximum_sessions });
      figures.setInterval(mqtt.sys_interval);
      store ??= await services.storage.openStore('sessions');
      if (store.size > 0) await (await loadSessions()).prepareToStore();
    },
    status: () => ({ mqtt: figures.status() }),
    protocols: {
      mqtt: async (listener) =>
        new (await import('../../protocols/mqtt/service.ts')).MqttService(await contextFor(listener)),
      'mqtt-ws': async (listener) =>
        new (await import('../../protocols/mqtt/web-service.ts')).MqttWebService(await contextFor(listener)),
    },
    stop: async () => {
      figures.setInterval(0);
      await (await sessions)?.close();
    },
  };
}
