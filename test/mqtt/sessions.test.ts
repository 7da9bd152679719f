import * as assert from 'uvu/assert';
import { simulatedBroker } from '../support/broker.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';
import { pick } from './pair.ts';

const numbers = (from, to) => Array.from({ length: to - from }, (_, i) => `${from + i}`);
const SMALL_QUOTA = { quotaBytes: 4 * 2 ** 20 };
const SHARE_BYTES = 0.1 * SMALL_QUOTA.quotaBytes;
const bytesIn = ({ disk }, folder) => disk.paths(folder).reduce((sum, path) => sum + disk.contents(path).length, 0);

async function leaveSubscribed(world, clientId, filter, fields) {
  const client = await world.resume(clientId, fields);
  await client.subscribe(filter);
  await client.vanish();
}

/** Publishes at QoS 1, in bursts, and resolves to the reason codes. */
async function publishAll(world, topic, texts, padding = 0) {
  const publisher = await world.connect('publisher');
  const codes = [];
  for (let at = 0; at < texts.length; at += 50) {
    for (const text of texts.slice(at, at + 50)) publisher.publish(topic, text.padEnd(padding), { qos: 1 });
    while (codes.length < Math.min(at + 50, texts.length)) codes.push((await publisher.next()).reasonCode);
  }
  return codes;
}

async function drain(world, clientId, fields) {
  const client = await world.resume(clientId, fields);
  const texts = client.answerAll();
  await world.clock.advance(2000);
  await client.vanish();
  return texts.map((text) => text.trim());
}

for (const ending of ['restart', 'kill', 'powerCut']) {
  test(`subscriptions, queues and retained messages survive a ${ending}`, async () => {
    let world = await simulatedBroker();
    const client = await world.resume('c');
    await client.subscribe('a/#', { rap: true, qos: 1, properties: { subscriptionIdentifier: 7 } });
    await client.subscribe('gone');
    client.send({ cmd: 'unsubscribe', messageId: 9, unsubscriptions: ['gone'] });
    await client.next();
    await client.vanish();
    const publisher = await world.connect('p');
    publisher.publish('a/lost', 'QoS 0 is not queued');
    publisher.publish('a/1', 'before', { qos: 2, retain: true, properties: { contentType: 'text/plain' } });
    await publisher.next();

    world = await world[ending]();
    await publishAll(world, 'gone', ['unheard']);
    await publishAll(world, 'a/2', ['after']);
    const back = await world.resume('c');
    assert.ok(back.connack.sessionPresent);
    assert.equal(
      (await back.take()).map(({ text, qos, retain, properties }) => [text, qos, retain, { ...properties }]),
      [
        ['before', 1, true, { subscriptionIdentifier: 7, contentType: 'text/plain' }],
        ['after', 1, false, { subscriptionIdentifier: 7 }],
      ],
    );
    const newcomer = await world.connect('n');
    await newcomer.subscribe('#');
    assert.equal(await newcomer.texts(), ['before']);
  });

  test(`[MQTT-4.4.0-1] after a ${ending}, what was in flight is sent again under its old id`, async () => {
    let world = await simulatedBroker();
    const client = await world.resume('c', { version: 4 });
    await client.subscribe('t');
    const publisher = await world.connect('p');
    publisher.answerAll();
    for (const [text, qos] of [
      ['received', 2],
      ['acknowledged', 1],
      ['one', 1],
      ['two', 2],
    ])
      publisher.publish('t', text, { qos });
    const ids = (await client.take()).map(({ messageId }) => messageId);
    client.send({ cmd: 'puback', messageId: ids[1] });
    client.send({ cmd: 'pubrec', messageId: ids[0] });
    assert.is((await client.next()).cmd, 'pubrel');

    world = await world[ending]();
    const again = await (await world.resume('c', { version: 4 })).take();
    const seen = again.map(({ cmd, messageId, dup, text }) => [cmd, messageId, dup, text]);
    assert.equal(
      seen.sort((a, b) => a[1] - b[1]),
      [
        ['pubrel', ids[0], false, undefined],
        ['publish', ids[2], true, 'one'],
        ['publish', ids[3], true, 'two'],
      ],
    );
  });
}

test('[MQTT-3.1.2-4] a clean start discards the session for good', async () => {
  let world = await simulatedBroker();
  await leaveSubscribed(world, 'c', 't');
  await publishAll(world, 't', ['old']);
  assert.is((await world.connect('c')).connack.sessionPresent, false);
  assert.equal(world.status().dropped, { 'session-ended': 1 });
  world = await world.powerCut();
  const back = await world.resume('c');
  assert.equal([back.connack.sessionPresent, await back.take()], [false, []]);
});

test('clients that store nothing cause no write', async () => {
  const world = await simulatedBroker();
  const { writes } = world.disk.totals;
  const client = await world.connect('c', { will: { topic: 'w', payload: 'x' } });
  await client.subscribe('t');
  const texts = client.answerAll();
  for (const qos of [0, 1, 2]) client.publish('t', `${qos}`, { qos });
  await world.clock.advance(60_000);
  assert.equal([texts, world.disk.totals.writes], [['0', '1', '2'], writes]);
});

test('nothing at QoS 2 is shown or acknowledged before its sync', async () => {
  const world = await simulatedBroker();
  const [stored, live, publisher] = [await world.resume('s'), await world.connect('l'), await world.resume('p')];
  for (const client of [stored, live]) await client.subscribe('t');
  const release = world.disk.stall();
  publisher.publish('t', 'once', { qos: 2 });
  publisher.publish('t', 'next', { qos: 1 });
  await world.clock.advance(500);
  assert.equal([await stored.take(), await live.take(), await publisher.take()], [[], [], []]);
  release();
  assert.equal([await stored.texts(), await live.texts()], Array(2).fill(['once', 'next']));
});

test('a failed disk acknowledges nothing, and a QoS 2 message that it held up still arrives once', async () => {
  const world = await simulatedBroker();
  const [stored, live, publisher] = [await world.resume('s'), await world.connect('l'), await world.resume('p')];
  for (const client of [stored, live]) await client.subscribe('t');
  world.disk.failure = 'EIO';
  const messageId = publisher.publish('t', 'once', { qos: 2 });
  assert.is((await publisher.next()).reasonCode, 0x83);
  world.disk.failure = undefined;
  await world.clock.advance(5000);
  const again = await world.resume('p');
  again.publish('t', 'once', { qos: 2, messageId, dup: true });
  assert.is((await again.next()).cmd, 'pubrec');
  assert.equal([await stored.texts(), await live.texts()], [['once'], ['once']]);
});

test("a reading that waits for a session is synced within the interval, with nobody's acknowledgement to ask for it", async () => {
  let world = await simulatedBroker();
  await leaveSubscribed(world, 'c', 't');
  await world.clock.advance(60_000);
  const { Message } = await import('../../src/base/message.ts');
  world.broker.connect({ clientId: 'device', trusted: true }).publish(Message.of('t', 'reading', 1));
  await world.clock.advance(1000);
  assert.is(world.storage.context.unsynced.size, 0);
  world = await world.powerCut();
  assert.equal(await drain(world, 'c'), ['reading']);
});

test('[MQTT-3.1.2-23] sessions and messages expire; time switched off counts only on trusted clocks', async () => {
  for (const trusted of [true, false]) {
    let world = await simulatedBroker();
    await leaveSubscribed(world, 'brief', 't', { properties: { sessionExpiryInterval: 600 } });
    await leaveSubscribed(world, 'c', 't');
    const publisher = await world.connect('p');
    for (const messageExpiryInterval of [600, 7200])
      publisher.publish('t', `${messageExpiryInterval}`, { qos: 1, properties: { messageExpiryInterval } });
    await world.clock.advance(1000);
    world.clock.wallOffsetMs += 3600_000;
    world.clock.trusted = trusted;
    world = await world.restart();
    assert.is((await world.resume('brief')).connack.sessionPresent, !trusted);
    const left = (await (await world.resume('c')).take()).map(({ properties }) =>
      Math.round(properties.messageExpiryInterval / 100),
    );
    assert.equal(left, trusted ? [36] : [6, 72]);
  }
});

test("a stored session's will is sent after a crash, unless its client is back within the delay", async () => {
  let world = await simulatedBroker();
  await leaveSubscribed(world, 'watcher', 'will');
  const will = (payload, willDelayInterval) => ({ topic: 'will', payload, qos: 1, properties: { willDelayInterval } });
  for (const [id, delay] of [
    ['now', 0],
    ['later', 30],
    ['back', 30],
  ])
    await world.resume(id, { will: will(id, delay) });
  world = await world.powerCut();
  await world.resume('back');
  assert.equal(await drain(world, 'watcher'), ['now']);
  await world.clock.advance(30_000);
  world = await world.restart();
  assert.equal(await drain(world, 'watcher'), ['later']);
});

test('a long queue is read back from the disk in order, beyond the packet ids, and its space is given back', async () => {
  let world = await simulatedBroker({}, simulatedStorage({ quotaBytes: 2 ** 27 }));
  await leaveSubscribed(world, 'c', 't');
  const { Message } = await import('../../src/base/message.ts');
  const link = world.broker.connect({ clientId: 'device', trusted: true });
  for (let at = 0; at < 70_000; at += 5000) {
    for (const text of numbers(at, at + 5000)) link.publish(Message.of('t', text, 1));
    await world.synced();
  }
  world = await world.powerCut();
  assert.is(world.status().clients[0].queue, 70_000);
  assert.ok(world.disk.totals.bytesRead < bytesIn(world, 'queues') / 2, 'starting does not read the whole queue');
  assert.is((await drain(world, 'c')).join(), numbers(0, 70_000).join());
  assert.ok(bytesIn(world, 'queues') < 2 ** 20);
});

test('a few old messages are kept, within the quota, however much passes to other sessions', async () => {
  let world = await simulatedBroker({}, simulatedStorage(SMALL_QUOTA));
  await leaveSubscribed(world, 'away', 'rare');
  await leaveSubscribed(world, 'busy', 'common');
  for (let round = 0; round < 6; round++) {
    const busy = (await world.resume('busy')).answerAll();
    await publishAll(world, 'rare', [`${round}`]);
    await publishAll(world, 'common', numbers(0, 400), 1000);
    await world.clock.advance(2000);
    assert.is(busy.length, 400);
    assert.ok(bytesIn(world, 'queues') < SHARE_BYTES);
    if (round % 2 === 1) world = await world.powerCut();
  }
  assert.equal(await drain(world, 'away'), numbers(0, 6));
  assert.equal(world.status().dropped, {});
});

test('a full queue drops its oldest, and counts and reports each', async () => {
  const world = await simulatedBroker({}, simulatedStorage(SMALL_QUOTA));
  await leaveSubscribed(world, 'c', 't');
  await publishAll(world, 't', numbers(0, 1000), 1000);
  await world.clock.advance(2000);
  const { dropped, clients } = world.status();
  assert.ok(bytesIn(world, 'queues') < SHARE_BYTES);
  assert.ok(dropped.quota > 500 && dropped.quota < 800);
  assert.is(clients.find(({ id }) => id === 'c').queue, 1000 - dropped.quota);
  assert.equal(await drain(world, 'c'), numbers(dropped.quota, 1000));
  assert.equal(world.status().dropped, dropped);
  assert.match(world.logger.lines.join(), /dropped messages for "c": the sessions' share/);
});

test('with "refuse", a full queue keeps all that it acknowledged, and takes more once it is read', async () => {
  const world = await simulatedBroker({ whenFull: 'refuse' }, simulatedStorage(SMALL_QUOTA));
  await leaveSubscribed(world, 'c', 't');
  const codes = await publishAll(world, 't', numbers(0, 500), 1000);
  assert.equal([...new Set(codes)], [0, 0x97]);
  assert.equal(
    await drain(world, 'c'),
    numbers(0, 500).filter((_, i) => codes[i] === 0),
  );
  assert.equal(await publishAll(world, 't', ['more']), [0]);
});

test('damage costs only the damaged message, which is counted', async () => {
  let world = await simulatedBroker();
  await leaveSubscribed(world, 'c', 't');
  await publishAll(world, 't', ['first', 'second', 'third', 'last']);
  world = await world.restart();
  const bytes = world.disk.contents(world.disk.paths('queues')[0]);
  for (const text of ['second', 'last']) bytes[bytes.indexOf(text)] ^= 1;
  assert.equal(await drain(world, 'c'), ['first', 'third']);
  assert.equal(world.status().dropped, { lost: 2 });
});

test('a QoS 2 message that was torn out from before another is not stored twice when it is sent again', async () => {
  let world = await simulatedBroker();
  await leaveSubscribed(world, 'c', 'dev/#');
  const publishBoth = async (dup) => {
    const publisher = await world.resume('p');
    for (const [i, text] of ['torn', 'kept'].entries())
      publisher.publish('dev/a/note', text, { qos: 2, messageId: i + 1, dup });
    await publisher.take();
  };
  const [store] = world.disk.paths('sessions');
  await (await world.resume('p')).vanish();
  await world.synced();
  const { length } = world.disk.contents(store);
  await publishBoth(false);
  // As if the journal's sync had finished, and those of the other two logs had not.
  world.disk.truncate(store, length);
  const queue = world.disk.contents(world.disk.paths('queues')[0]);
  queue[queue.indexOf('torn')] = 0;
  world = await world.powerCut();
  await publishBoth(true);
  const journal = [];
  await world.finish(world.journal.read(0).scan((message) => void journal.push(`${message.payload()}`)));
  assert.equal(
    [journal, (await drain(world, 'c')).sort()],
    [
      ['torn', 'kept'],
      ['kept', 'torn'],
    ],
  );
});

test('a will that was withdrawn stays so after a power cut', async () => {
  let world = await simulatedBroker();
  await leaveSubscribed(world, 'watcher', 'will');
  const client = await world.resume('c', { will: { topic: 'will', payload: 'x', qos: 1 } });
  client.send({ cmd: 'disconnect', reasonCode: 0 });
  await world.clock.settle();
  assert.is(world.storage.context.unsynced.size, 0);
  world = await world.powerCut();
  assert.equal(await drain(world, 'watcher'), []);
});

test('with a stalled disk, clients still get in and live messages still flow', async () => {
  const world = await simulatedBroker();
  await leaveSubscribed(world, 'old', 't');
  world.disk.stall();
  const [old, fresh] = [await world.resume('old'), await world.resume('fresh')];
  assert.equal([fresh.connack.reasonCode, (await fresh.subscribe('t')).granted], [0, [2]]);
  (await world.connect('p')).publish('t', 'live', { qos: 1 });
  assert.equal([await old.texts(), await fresh.texts()], [['live'], ['live']]);
});

test('sessions outlast the loss of their whole log', async () => {
  let world = await simulatedBroker();
  await leaveSubscribed(world, 'c', 't');
  await publishAll(world, 't', numbers(0, 10));
  world = await world.restart();
  for (const path of world.disk.paths('queues')) world.disk.files.delete(path);
  world = await world.kill();
  await publishAll(world, 't', ['new']);
  assert.equal(await drain(world, 'c'), ['new']);
});

test('the stores compact themselves', async () => {
  let world = await simulatedBroker();
  const client = await world.resume('c');
  for (let i = 0; i < 400; i++) {
    client.publish('r', `${i}`.padEnd(8000), { qos: 1, retain: true });
    await client.next();
    await client.subscribe('f'.repeat(8000), { qos: i % 3 });
  }
  assert.ok(bytesIn(world, 'retained') < 2 ** 20 && bytesIn(world, 'sessions') < 2 ** 20);
  world = await world.powerCut();
  const back = await world.resume('c');
  await back.subscribe('r');
  assert.equal([back.connack.sessionPresent, (await back.next()).text.trim()], [true, '399']);
});

test('a retained QoS 2 message reaches new subscribers only after its sync, unless it is replaced by then', async () => {
  const { connect, resume, disk, clock } = await simulatedBroker();
  const [publisher, other, ...late] = [await connect('p'), await connect('o'), await connect('a'), await resume('b')];
  const release = disk.stall();
  for (const topic of ['r/kept', 'r/replaced']) publisher.publish(topic, 'once', { qos: 2, retain: true });
  for (const client of late) await client.subscribe('r/+', { qos: 1 });
  other.publish('r/replaced', 'newer', { retain: true });
  for (const client of late) assert.equal(await client.texts(), ['newer']);
  release();
  await clock.advance(100);
  for (const client of late) assert.equal(pick(await client.take(), 'topic', 'retain', 'qos'), [['r/kept', true, 1]]);
  await other.subscribe('r/+');
  assert.equal(await other.texts(), ['once', 'newer']);
});

test.run();
