import * as assert from 'uvu/assert';
import * as v from 'valibot';
import { limitsSchema } from '../../src/base/limits.ts';
import { Broker } from '../../src/core/broker.ts';
import { Connection } from '../../src/platform/connection.ts';
import { Network } from '../../src/platform/network.ts';
import { NATIVE_DIALECT } from '../../src/protocols/zbus/dialect-native.ts';
import { ZbusSession } from '../../src/protocols/zbus/session.ts';
import { openHub } from '../../src/streams/catalog.ts';
import { SimulatedClock } from '../support/clock.ts';
import { SimulatedDisk } from '../support/disk.ts';
import { startGateway } from '../support/gateway.ts';
import { seeded } from '../support/random.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';
import { startZbus, zbusOver } from '../support/zbus.ts';

const topic = 'jobs';

/** The production streams and sessions on a simulated disk. The journal takes a part of `jobs`, as for an upstream. */
async function boot(world) {
  const { storage, clock, finish } = world;
  const limits = v.parse(limitsSchema, {});
  const journal = await finish(storage.openStream('journal', 'journal', { whenFull: 'drop-oldest' }));
  const broker = new Broker(clock, limits, storage, await finish(storage.openStore('retained')));
  broker.capture(journal, ['jobs/odd']);
  const context = {
    ...world,
    limits,
    journal,
    broker,
    config: {},
    network: new Network(clock, limits, world.memory, storage),
  };
  const hub = await finish(openHub(context));
  function connect() {
    let receiver;
    const client = zbusOver((bytes) => receiver.onBytes(bytes, 0, bytes.length));
    const transport = {
      start: (given) => (receiver = given),
      write: (bytes) => (client.receive(bytes), true),
      setPaused() {},
      end() {},
      destroy() {},
    };
    const connection = new Connection(context.network, transport);
    new ZbusSession(hub, context, NATIVE_DIALECT, {
      connection,
      listenerAuth: { allowAnonymous: true },
      deadlineMs: Infinity,
    });
    return client;
  }
  /** The ids of the messages that a stream holds, by offset. */
  async function contents(name) {
    const ids = new Map();
    const note = (message) => void ids.set(message.offset, message.payload().toString('latin1', 0, 20).split(' ')[0]);
    await finish(hub.catalog.find(name).stream.read(0).scan(note));
    return ids;
  }
  return { hub, connect, contents };
}

function slowWorld(seed, more = {}) {
  const [random, clock] = [seeded(seed), new SimulatedClock()];
  return simulatedStorage({ random, clock, disk: new SimulatedDisk(random, { clock, maxDelayMs: 4 }), ...more });
}

/** Sends a transaction, whose messages' bodies start with `<name>/<index>`. */
function transact(client, name, size, bodyBytes = 20) {
  return Array.from({ length: size }, (_, index) => {
    const batch = index === 0 && { 'batch-size': size, 'batch-in-tx': true };
    const tag = index % 2 === 1 ? 'odd' : 'even';
    return client.ask('produce', { topic, tag, ...batch }, `${name}/${index} `.padEnd(bodyBytes, '.'));
  });
}

/** Works at random, cuts the power at random, and checks all that was promised; three times over. */
async function cutThePower(seed, { ignoresSyncs = false } = {}) {
  let world = slowWorld(seed);
  const random = seeded(~seed);
  let gateway = await boot(world);
  await world.finish(gateway.connect().admin('declare-topic', { topic }));
  await world.finish(gateway.connect().admin('declare-channel', { topic, channel: 'c' }));
  world.disk.ignoresSyncs = ignoresSyncs;
  const promised = { messages: new Map(), position: 0, streams: new Map(), channels: [], sizes: new Map() };
  const acknowledged = new Set();
  let serial = 0;

  for (let round = 0; round < 3; round++) {
    const [producer, consumer, admin] = [gateway.connect(), gateway.connect(), gateway.connect()];
    const onStored = (id) => (reply) => reply.status === 200 && promised.messages.set(Number(reply.offset), id);
    void consumer.ask('consume', { topic, channel: 'c', window: 50 });
    for (let steps = random.int(3, 25); steps > 0; steps--) {
      const name = `n${serial++}`;
      const action = random.pick(['one', 'batch', 'batch', 'ack', 'ack', 'stream', 'channel']);
      if (action === 'one') void producer.ask('produce', { topic }, `${name} `).then(onStored(name));
      if (action === 'batch') {
        promised.sizes.set(name, random.int(2, 8));
        const replies = transact(producer, name, promised.sizes.get(name), random.pick([20, 20, 700, 70_000]));
        for (const [index, reply] of replies.entries()) void reply.then(onStored(`${name}/${index}`));
      }
      if (action === 'ack') {
        for (const message of consumer.pushed.splice(0)) {
          consumer.ack(message);
          acknowledged.add(Number(message.offset));
        }
        void consumer
          .admin('query-channel', { topic, channel: 'c' })
          .then(({ position }) => (promised.position = position));
      }
      if (action === 'channel')
        void admin.admin('declare-channel', { topic, channel: name }).then(() => promised.channels.push(name));
      if (action === 'stream') {
        const old = [...promised.streams].find(([, isThere]) => isThere && random.chance(0.5))?.[0];
        promised.streams.delete(old);
        void admin
          .admin(old ? 'remove-topic' : 'declare-topic', { topic: old ?? name })
          .then(() => promised.streams.set(old ?? name, !old));
      }
      await world.clock.advance(random.pick([0, 1, 3, 10]));
      // A transaction's message that anyone has seen is as good as acknowledged.
      for (const { offset, text } of consumer.pushed)
        if (text.includes('/')) promised.messages.set(Number(offset), text.split(' ')[0]);
    }

    world = random.chance(0.8) ? world.powerCut() : world.kill();
    gateway = await boot(world);
    const { catalog } = gateway.hub;
    const kept = await gateway.contents(topic);
    for (const [offset, id] of promised.messages) assert.is(kept.get(offset), id, `seed ${seed}: ${id} is lost`);
    for (const [name, isThere] of promised.streams)
      assert.is(catalog.streams.has(name), isThere, `seed ${seed}: ${name}`);
    for (const name of promised.channels) assert.ok(catalog.find(topic).groups.has(name), `seed ${seed}: ${name}`);
    const { cursor } = catalog.find(topic).group('c').channel;
    const keptBefore = (before) => [...kept.keys()].filter((offset) => offset < before);
    assert.ok(keptBefore(cursor).length >= keptBefore(promised.position).length, `seed ${seed}: the channel went back`);
    assert.ok(
      keptBefore(cursor).every((offset) => acknowledged.has(offset)),
      `seed ${seed}: the channel skipped`,
    );

    const inJournal = await gateway.contents('journal');
    for (const [name, size] of promised.sizes) {
      const count = (ids) => [...ids.values()].filter((id) => id.startsWith(`${name}/`)).length;
      assert.ok([0, size].includes(count(kept)), `seed ${seed}: ${name} is half there`);
      assert.ok([0, size >> 1].includes(count(inJournal)), `seed ${seed}: ${name} is half in the journal`);
    }
  }
  return promised;
}

test('a power cut keeps acknowledged messages, positions and declarations, and never half a transaction', async () => {
  let [messages, positions] = [0, 0];
  for (let seed = 0; seed < Number(process.env.SEEDS ?? 40); seed++) {
    const promised = await cutThePower(seed);
    messages += promised.messages.size;
    positions += Number(promised.position > 0);
  }
  assert.ok(
    messages > 500 && positions > 10,
    `only ${messages} messages and ${positions} positions were put to the test`,
  );
});

test('the same test fails on a disk that only pretends to sync', async () => {
  const outcomes = [];
  for (let seed = 0; seed < 3; seed++)
    outcomes.push(await cutThePower(seed, { ignoresSyncs: true }).catch(() => 'failed'));
  assert.ok(outcomes.includes('failed'));
});

test('a stream whose declaration is damaged comes back with its settings, messages and channels', async () => {
  for (const sparesFirst of [false, true]) {
    let world = slowWorld(1);
    const client = (await boot(world)).connect();
    const admin = (cmd, more) => world.finish(client.admin(cmd, { topic, ...more }));
    const catalog = () => world.disk.contents(world.disk.paths('streams/catalog')[0]);
    await admin('declare-topic');
    const firstBytes = catalog().length;
    await admin('remove-topic');
    await admin('declare-topic', { properties: { a: 1 } });
    await admin('declare-channel', { channel: 'c' });
    await admin('pause-topic');
    await world.finish(client.produce(topic, ['kept']));
    catalog().fill(0, sparesFirst ? firstBytes : 0);

    world = world.kill();
    const again = await boot(world);
    const { state, properties, channels } = await world.finish(again.connect().admin('query-topic', { topic }));
    assert.equal([state, properties, channels[0].pending], ['paused', { a: 1 }, 1]);
    assert.equal([...(await again.contents(topic)).values()], ['kept']);
  }
});

test('a damaged label restores nothing, and is written again while the catalog has its stream', async () => {
  let world = slowWorld(1);
  await world.finish((await boot(world)).connect().admin('declare-topic', { topic }));
  const label = () => world.disk.contents(world.disk.paths('streams').find((path) => path.endsWith('/label')));
  const intact = label().toString();
  label().write('joss', intact.indexOf(topic));
  await boot((world = world.kill()));
  assert.is(label().toString(), intact);

  label().write('joss', intact.indexOf(topic));
  world.disk.contents(world.disk.paths('streams/catalog')[0]).fill(0);
  assert.equal([...(await boot(world.kill())).hub.catalog.streams.keys()], ['journal']);
});

test('a disk that fails gets a produce and a declaration refused, not acknowledged', async () => {
  const world = slowWorld(1);
  const client = (await boot(world)).connect();
  await world.finish(client.admin('declare-topic', { topic }));
  world.disk.syncFailure = 'EIO';
  const asked = [
    client.ask('produce', { topic }, 'a'),
    ...transact(client, 'b', 2),
    client.ask('declare-topic', { topic: 'new' }),
  ];
  for (const { status, text } of await world.finish(Promise.all(asked)))
    assert.equal([status, /the disk/.test(text)], [500, true]);
  assert.is((await world.finish(client.ask('query-topic', { topic: 'new' }))).status, 404);
});

test('a stream that is full of unread messages refuses more, loses none, and takes more once they are read', async () => {
  const world = slowWorld(1, { quotaBytes: 2 ** 21 });
  const client = (await boot(world)).connect();
  const ask = (...request) => world.finish(client.ask(...request));
  await ask('declare-topic', { topic });
  await ask('declare-topic', { topic: 'other' });
  let [stored, reply] = [0, undefined];
  while ((reply = await ask('produce', { topic }, 'x'.repeat(10_000))).status === 200) assert.ok(++stored < 100);
  assert.match(reply.text, '"jobs" is full of unread messages');
  assert.is((await ask('query-topic', { topic })).json.state, 'full');
  assert.is((await ask('produce', { topic: 'other' }, 'x')).status, 200);

  await ask('consume', { topic, ack: false });
  await world.clock.advance(3000);
  assert.is(client.pushed.length, stored);
  assert.is((await ask('produce', { topic }, 'x')).status, 200);
});

test('kill -9 keeps all that was acknowledged, and streams go on capturing with no zbus listener', async () => {
  const gateway = await startZbus();
  const client = await gateway.connect();
  await client.admin('declare-topic', { topic, properties: { a: 1 } });
  await client.admin('declare-channel', { topic, channel: 'c', tag: '*', exclusive: true });
  await client.admin('declare-channel', { topic, channel: 'brief', deleteOnExit: true, tag: 'none' });
  await client.admin('declare-channel', { topic: 'journal', channel: 'history' });
  await client.must('consume', { topic, channel: 'brief' });
  await Promise.all(transact(client, 'whole', 3));
  await client.must('consume', { topic, channel: 'c', window: 3 });
  client.ack((await client.take(3))[0]);
  client.send('produce', { topic, tag: 'a', 'batch-size': 2, 'batch-in-tx': true }, 'half');
  await client.admin('pause-channel', { topic, channel: 'c' });
  await gateway.stop('SIGKILL');

  const again = await startGateway('', { folder: gateway.folder });
  const stream = (action, more) => again.call('stream', { action, topic, ...more });
  await again.call('pub', { topic: 'jobs/late', base64: btoa('late') });
  const { streams } = await again.status();
  assert.equal(
    streams.map(({ channels }) => channels.map(({ name }) => name)),
    [['history'], ['c']],
  );
  assert.equal([streams[1].depth, (await stream('query-topic')).properties], [4, { a: 1 }]);
  const { state, position, pending, exclusive } = await stream('query-channel', { channel: 'c' });
  assert.equal([state, position, pending, exclusive], ['paused', 1, 3, true]);
  await stream('resume-channel', { channel: 'c' });
  for (const expected of ['whole/1', 'whole/2', 'late'])
    assert.is((await stream('get', { channel: 'c' })).body.split(' ')[0], expected);
});

test('many consumers share the read-ahead, and a channel that none reads keeps no read-ahead', async () => {
  const world = simulatedStorage({ quotaBytes: 2 ** 30 });
  const { clock, disk, finish } = world;
  const gateway = await boot(world);
  const [producer, consumer] = [gateway.connect(), gateway.connect()];
  const channels = Array.from({ length: 128 }, (_, i) => `c${i}`);
  const bodies = Array.from({ length: 1000 }, (_, i) => `${i}`.padEnd(1000));
  await finish(producer.admin('declare-topic', { topic }));
  await finish(Promise.all(channels.map((channel) => producer.admin('declare-channel', { topic, channel }))));
  await finish(producer.produce(topic, bodies));
  /** Resolves to the KB that were read from the disk, and the offsets that came. */
  async function consume(names) {
    const before = disk.totals.bytesRead;
    await finish(Promise.all(names.map((channel) => consumer.must('consume', { topic, channel, window: 1 }))));
    await clock.advance(100);
    const deliveries = consumer.pushed.splice(0);
    for (const channel of names) consumer.send('unconsume', { topic, channel, id: channel });
    for (const delivery of deliveries) consumer.ack(delivery);
    await clock.advance(100);
    consumer.pushed.length = 0;
    return [(disk.totals.bytesRead - before) / 1024, [...new Set(deliveries.map(({ offset }) => offset))]];
  }
  const [readKb, offsets] = await consume(channels);
  assert.equal([readKb < 128 * 80, offsets], [true, ['0']], `${readKb} KB`);
  const { groups } = gateway.hub.catalog.find(topic);
  assert.ok([...groups.values()].every(({ channel }) => channel.reader.records.window.bytes.length === 0));
  assert.equal(await consume(['c0']), [256, ['1']]);
});

test.run();
