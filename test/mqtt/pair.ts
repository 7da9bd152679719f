import * as assert from 'uvu/assert';
import { simulatedBroker } from '../support/broker.ts';

/** The values of these fields or properties, for each packet. */
export const pick = (packets, ...keys) => packets.map((one) => keys.map((key) => one[key] ?? one.properties?.[key]));

/** A broker, a publisher that answers all, and a subscriber to `filter` that has asked for these properties. */
export async function pair(filter, { settings, options, ...fields } = {}) {
  const world = await simulatedBroker(settings);
  const [publisher, subscriber] = [await world.connect('p'), await world.connect('s', fields)];
  publisher.answerAll();
  await subscriber.subscribe(filter, options);
  return { ...world, publisher, subscriber };
}

/** The code in the last packet of a client that has been hung up on. */
export async function lastWord(client) {
  const last = (await client.take()).at(-1) ?? client.connack;
  assert.ok(client.isClosed);
  return last.reasonCode ?? last.returnCode;
}
