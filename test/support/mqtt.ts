import { connectAsync } from 'mqtt';
import { cleanUp } from './suite.ts';
import { waitFor } from './wait.ts';

/** An MQTT.js client, on a loopback port or a URL, that is closed when the test ends. */
export async function mqttClient(where, options = {}) {
  const url = typeof where === 'number' ? `mqtt://127.0.0.1:${where}` : where;
  const client = await connectAsync(url, { reconnectPeriod: 0, ...options }, false);
  cleanUp(() => void client.end(true));
  return client.on('error', () => {});
}

/** Subscribes, and gathers what arrives: each message is its packet, with the payload as `text` and `json` too. */
export async function subscribe(where, filter, { qos = 1, ...options } = {}) {
  const client = await mqttClient(where, options);
  const messages = [];
  client.on('message', (topic, payload, packet) =>
    messages.push({
      ...packet,
      text: payload.toString(),
      get json() {
        return JSON.parse(payload);
      },
    }),
  );
  await client.subscribeAsync(filter, { qos });
  const what = (wanted) => () => `${wanted} on ${filter}; ${messages.length} came, the last ${messages.at(-1)?.text}`;
  return {
    client,
    messages,
    /** Resolves to the first `count` messages. */
    first: (count) => waitFor(what(`${count} messages`), () => messages.length >= count && messages.slice(0, count)),
    find: (matches) => waitFor(what(matches), () => messages.find(matches)),
  };
}
