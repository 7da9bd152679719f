import { generate } from 'mqtt-packet';
import * as assert from 'uvu/assert';
import { Message } from '../../src/base/message.ts';
import { simulatedBroker } from '../support/broker.ts';
import { bytesOf, packet, u16, varint } from '../support/packets.ts';
import { simulatedStorage } from '../support/storage.ts';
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
    peakBytes = Math.max(peakBytes, world.memory.used.output);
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
  assert.equal([deaf.isClosed, world.memory.used.output], [false, 0]);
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

test('packets that store nothing do not wait for a congested disk, even behind a CONNECT that did', async () => {
  const world = await simulatedBroker();
  await world.resume('first');
  const publisher = await world.connect('p');
  world.disk.stall();
  for (let i = 0; i < 60; i++) publisher.publish('dev/a/up', Buffer.alloc(100 * KB));
  await world.clock.settle();
  const client = world.open(4);
  const packets = [{ cmd: 'connect', clientId: 'c', clean: false }, { cmd: 'pingreq' }, { cmd: 'pingreq' }];
  client.send(Buffer.concat(packets.map((one) => generate(one))));
  const replies = [await client.next(), ...(await client.take())];
  assert.ok(world.storage.backpressure.isCongested());
  assert.equal(
    replies.map(({ cmd }) => cmd),
    ['connack', 'pingresp', 'pingresp'],
  );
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
  assert.ok(world.memory.used.input <= KB * KB);
  const client = await world.connect('c');
  const large = packet(0x32, 't', u16(1), 0, Buffer.alloc(900 * KB));
  for (let at = 0; at < large.length; at += 64 * KB) client.send(large.subarray(at, at + 64 * KB));
  assert.is((await client.next()).cmd, 'puback');
  await world.clock.advance(10_000);
  assert.equal(
    [strangers.every(({ isClosed }) => isClosed), client.isClosed, world.memory.used.input < KB],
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

test('subscribers that are stuck pay for the budget, and one that only lags a moment loses nothing', async () => {
  const world = await simulatedBroker({ limits: { client_buffer: '1MB', total_buffer: '4MB' } });
  const [publisher, healthy] = [await world.connect('p'), await world.connect('healthy')];
  await healthy.subscribe('other');
  const heard = healthy.answerAll();
  const stuck = [];
  for (let i = 0; i < 45; i++) stuck.push(await deafSubscriber(world, `stuck ${i}`));
  for (let i = 0; i < 300; i++) publisher.publish('t', `${i}`.padEnd(KB));
  await world.clock.advance(1000);
  const startReading = healthy.stopReading();
  publisher.answerAll();
  for (let i = 0; i < 600; i++) publisher.publish('other', `${i}`.padEnd(KB), { qos: 1 });
  await world.clock.settle();
  assert.ok(world.memory.used.output <= 4 * KB * KB && stuck.some(({ isClosed }) => isClosed));
  startReading();
  await world.clock.settle();
  assert.equal([heard.length, healthy.isClosed], [600, false]);
});

test('a large message is kept once for all its slow subscribers, stored sessions too, and each gets all of it', async () => {
  const world = await simulatedBroker();
  const clients = [];
  for (let i = 0; i < 40; i++)
    clients.push(await deafSubscriber(world, `slow ${i}`, i % 2 ? world.connect : world.resume));
  const payloads = ['a', 'b', 'c'].map((letter) => letter.repeat(900 * KB));
  const publisher = await world.connect('p');
  for (const payload of payloads) publisher.publish('t', payload, { qos: 1 });
  await world.clock.advance(100);
  assert.ok(world.memory.used.output < 4 * KB * KB);
  for (const client of clients) {
    const heard = client.answerAll();
    client.startReading();
    await world.clock.advance(100);
    assert.ok(heard.length === 3 && heard.every((text, i) => text === payloads[i]));
  }
  assert.is(world.memory.used.output, 0);
});

test('retained messages go out a slice at a time, and a stored session that hangs up gets the rest later', async () => {
  let world = await simulatedBroker({}, simulatedStorage({ quotaBytes: 2 ** 30 }));
  const link = world.broker.connect({ clientId: 'p', trusted: true });
  for (let i = 0; i < 10_000; i++) link.publish(Message.of(`r/${i}`, `${i}`, 1, true));
  const fast = await world.connect('fast');
  let [count, mostInATurn] = [0, 0];
  const nextTurn = () => ([count, mostInATurn] = [0, Math.max(count, mostInATurn)]);
  fast.onPacket = () => count++ === 0 && world.clock.soon(nextTurn);
  fast.send(packet(0x82, u16(1), 0, 'r/#', 0));
  await world.clock.settle();
  assert.ok(mostInATurn > 0 && mostInATurn < 10_000, `${mostInATurn} in one turn`);

  const leaver = await world.resume('leaver', { properties: { receiveMaximum: 5 } });
  await leaver.subscribe('r/#', { qos: 1 });
  const { appends } = world.storage;
  await leaver.vanish();
  assert.ok(world.storage.appends - appends < 10);
  world = await world.restart();
  const heard = (await world.resume('leaver')).answerAll();
  await world.clock.advance(5000);
  assert.equal([new Set(heard).size, heard.length, world.status().dropped], [10_000, 10_000, {}]);
});

test('a retained table from a release with a higher limit opens whole, and takes changes but no new topic', async () => {
  const first = await simulatedBroker({}, simulatedStorage({ quotaBytes: 2 ** 30 }));
  const link = first.broker.connect({ clientId: 'p', trusted: true });
  for (let i = 0; i < 5000; i++) link.publish(Message.of(`r/${i}`, 'x'.repeat(100), 1, true));
  await first.synced();
  const world = await simulatedBroker({ limits: { memory: '1MB' } }, first.reboot());
  const client = await world.connect('c');
  const codeFor = (topic) => (client.publish(topic, 'y', { retain: true, qos: 1 }), client.next());
  assert.equal(
    [world.status().retained, (await codeFor('r/0')).reasonCode, (await codeFor('r/new')).reasonCode],
    [5000, 0, 0x97],
  );
});

test('topics that match the same filters share one list of subscribers, and the cache of routes is bounded', async () => {
  const { broker, memory } = await simulatedBroker();
  let delivered = 0;
  for (let i = 0; i < 300; i++) {
    const link = broker.connect({ clientId: `c${i}` }, { deliver: () => delivered++ });
    for (const filter of ['a/#', 'a/+']) link.subscribe(filter, { qos: 0 });
  }
  const publisher = broker.connect({ clientId: 'p' });
  const publishTwice = (message) => [publisher.publish(message), publisher.publish(message)];
  for (let i = 0; i < 9000; i++) publishTwice(Message.of(`a/${i}`, 'x'));
  assert.ok(delivered === 300 * 18_000 && memory.used.caches > KB * KB && memory.used.caches < 3 * KB * KB);
  for (let i = 0; i < 50_000; i++) publishTwice(Message.of(`b/${i}`, 'x'));
  assert.ok(memory.used.caches < memory.cacheBytes + KB);
});

test('a topic that is used once takes no room in the cache of routes', async () => {
  const { broker, memory } = await simulatedBroker();
  const publisher = broker.connect({ clientId: 'p' });
  for (let i = 0; i < 1000; i++) publisher.publish(Message.of(`a/${i}`, 'x'));
  assert.ok(memory.used.caches < KB);
});

test("a topic never takes another's route after the cache has been emptied", async () => {
  const { broker } = await simulatedBroker();
  const [a, b, heard] = [Message.of('a', 'x'), Message.of('b', 'x'), []];
  const link = broker.connect({ clientId: 'c' }, { deliver: ({ topic }) => heard.push(topic.name) });
  for (const message of [a, a, b, b]) link.publish(message);
  link.subscribe('b', { qos: 0 });
  for (const message of [b, a, b, a]) link.publish(message);
  assert.equal(heard, ['b', 'b']);
});

test("sessions that return read their own messages from the disk, and not everyone else's", async () => {
  let world = await simulatedBroker({}, simulatedStorage({ quotaBytes: 2 ** 30 }));
  const ids = Array.from({ length: 200 }, (_, i) => `s${i}`);
  for (const id of ids) {
    const client = await world.resume(id);
    await client.subscribe(id, { qos: 1 });
    await client.vanish();
  }
  const link = world.broker.connect({ clientId: 'p', trusted: true });
  for (let n = 0; n < 20; n++) for (const id of ids) link.publish(Message.of(id, `${n}`.padEnd(500), 1));
  world = await world.restart();
  const before = world.disk.totals.bytesRead;
  for (const id of ids.reverse())
    assert.equal((await (await world.resume(id)).texts()).map(Number), [...Array(20).keys()]);
  assert.ok(world.disk.totals.bytesRead - before < 10 * 4000 * 600);
});

test.run();
