import * as assert from 'uvu/assert';
import { simulatedBroker } from '../support/broker.ts';
import { bytesOf, packet, u16, varint } from '../support/packets.ts';
import { test } from '../support/suite.ts';

const KB = 1024;
const limits = { client_buffer: '256KB', total_buffer: '1MB' };

/** Publishes numbered messages of 1 KB, and checks that a client which keeps up gets every one. */
async function flood(world, count, qos) {
  const [publisher, healthy] = [await world.connect('p'), await world.connect('healthy')];
  await healthy.subscribe('t');
  const heard = healthy.answerAll();
  publisher.answerAll();
  let peakBytes = 0;
  for (let i = 0; i < count; i++) {
    publisher.publish('t', `${i}`.padEnd(KB), { qos });
    if (i % 50 === 49) await world.clock.settle();
    peakBytes = Math.max(peakBytes, world.network.backlogBytes);
  }
  await world.clock.settle();
  assert.is(heard.length, count);
  return peakBytes;
}

async function deafSubscriber(world, id, connect = world.connect) {
  const client = await connect(id);
  await client.subscribe('t');
  return Object.assign(client, { startReading: client.stopReading() });
}

test('a subscriber that does not read loses QoS 0, which is counted, and stays connected', async () => {
  const world = await simulatedBroker({ limits });
  const deaf = await deafSubscriber(world, 'deaf');
  assert.ok((await flood(world, 2000, 0)) < 512 * KB);
  deaf.startReading();
  const got = (await deaf.texts()).map(Number);
  assert.equal(got, [...got.keys()]);
  assert.equal(world.status().dropped, { 'too-slow': 2000 - got.length });
  assert.equal([deaf.isClosed, world.network.backlogBytes], [false, 0]);
  assert.match(world.logger.lines.join(), /dropped messages for "deaf"/);
});

test('QoS 1 is not dropped behind its back: it is disconnected and told why, and every message is accounted for', async () => {
  const world = await simulatedBroker({ limits });
  const deaf = await deafSubscriber(world, 'deaf');
  await flood(world, 1000, 1);
  deaf.startReading();
  const packets = await deaf.take();
  assert.is(packets.pop().reasonCode, 0x97);
  assert.equal(
    packets.map(({ text }) => Number(text)),
    [...packets.keys()],
  );
  assert.ok(world.status().dropped['session-ended'] > packets.length);
  assert.match(world.logger.lines.join(), /disconnected "deaf" at \S+ it has fallen further behind/);
});

test('a stored session that does not read loses nothing, and its queue takes no memory', async () => {
  const world = await simulatedBroker({ limits });
  const deaf = await deafSubscriber(world, 'deaf', world.resume);
  assert.ok((await flood(world, 2000, 1)) < 256 * KB);
  const got = deaf.answerAll();
  deaf.startReading();
  await world.clock.advance(100);
  assert.equal(got.map(Number), [...Array(2000).keys()]);
});

test("a flood of QoS 0 does not starve a stored session's queue", async () => {
  const world = await simulatedBroker({ limits });
  const slow = await deafSubscriber(world, 'slow', world.resume);
  await flood(world, 500, 0);
  (await world.connect('p')).publish('t', 'important', { qos: 1 });
  await world.clock.settle();
  slow.startReading();
  assert.ok((await slow.texts()).indexOf('important') < 100);
});

test('behind a QoS 2 message that waits for the disk, a publisher is paused, and nothing is refused', async () => {
  const world = await simulatedBroker();
  const [publisher, subscriber] = [await world.resume('p'), await world.connect('s')];
  await subscriber.subscribe('t', { qos: 0 });
  const release = world.disk.stall();
  publisher.publish('t', 'first', { qos: 2 });
  for (let i = 0; i < 100; i++) publisher.publish('t', Buffer.alloc(100 * KB));
  await world.clock.settle();
  assert.ok(world.status().received < 50);
  release();
  assert.is((await subscriber.take()).length, 101);
});

test('many subscribers that do not read stay within the budget for all', async () => {
  const world = await simulatedBroker({ limits: { ...limits, total_buffer: '4MB' } });
  for (let i = 0; i < 30; i++) await deafSubscriber(world, `deaf ${i}`);
  assert.ok((await flood(world, 500, 0)) < 5 * KB * KB);
});

test('a client that does not read its replies is not read', async () => {
  const world = await simulatedBroker({ limits });
  const deaf = await deafSubscriber(world, 'deaf');
  const pings = Buffer.concat(Array(1000).fill(packet(0x32, '$SYS/x', u16(1), 0)));
  for (let i = 0; i < 10; i++) deaf.send(pings);
  await world.clock.settle();
  assert.ok(world.status().received < 6000);
  deaf.startReading();
  assert.is((await deaf.take()).length, 10_000);
});

test('more retained messages than its buffer holds reach a new subscriber', async () => {
  const world = await simulatedBroker({ limits });
  const publisher = await world.connect('p');
  for (let i = 0; i < 900; i++) publisher.publish(`r/${i}`, 'x'.repeat(KB), { retain: true, qos: i % 3 });
  await world.clock.settle();
  for (const connect of [world.connect, world.resume]) {
    const client = await connect('c', { properties: { receiveMaximum: 5 } });
    const startReading = client.stopReading();
    client.send(packet(0x82, u16(1), 0, 'r/#', 2));
    await world.clock.advance(100);
    const got = client.answerAll();
    startReading();
    await world.clock.advance(100);
    assert.is(got.length, 900);
  }
});

test('a full retained store refuses new topics, until some expire', async () => {
  const { connect, clock } = await simulatedBroker();
  const client = await connect('c');
  const codeFor = async (topic) => {
    client.publish(topic, 'x'.repeat(100 * KB), { retain: true, qos: 1, properties: { messageExpiryInterval: 60 } });
    return (await client.next()).reasonCode;
  };
  let count = 0;
  while ((await codeFor(`r/${count}`)) === 0) assert.ok(++count < 20);
  assert.equal([await codeFor('r/new'), await codeFor('r/0')], [0x97, 0]);
  await clock.advance(60_000);
  assert.is(await codeFor('r/new'), 0);
});

test('strangers with half-sent packets are bounded, time out, and leave room for clients', async () => {
  const world = await simulatedBroker({ limits: { total_buffer: '4MB' } });
  const strangers = Array.from({ length: 100 }, () => world.open());
  for (const stranger of strangers) stranger.send(bytesOf(0x10, varint(250 * KB), Buffer.alloc(200 * KB)));
  await world.clock.settle();
  assert.ok(world.network.inputBytes <= KB * KB);
  const client = await world.connect('c');
  const large = packet(0x32, 't', u16(1), 0, Buffer.alloc(900 * KB));
  for (let at = 0; at < large.length; at += 64 * KB) client.send(large.subarray(at, at + 64 * KB));
  assert.is((await client.next()).cmd, 'puback');
  await world.clock.advance(10_000);
  assert.equal(
    [strangers.every(({ isClosed }) => isClosed), client.isClosed, world.network.inputBytes < KB],
    [true, false, true],
  );
});

test('subscriptions are bounded, and a deep filter counts for more', async () => {
  const client = await (await simulatedBroker({ limits: { subscriptions: 3 } })).connect('c');
  const codes = [];
  for (const filter of ['a', '/'.repeat(100), 'b', 'c', 'd', 'a'])
    codes.push(...(await client.subscribe(filter)).granted);
  assert.equal(codes, [2, 0x97, 2, 2, 0x97, 2]);
});

test.run();
