import * as assert from 'uvu/assert';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';
import { boundary, startZbus } from '../support/zbus.ts';

const topic = 'jobs';

async function withStream() {
  const gateway = await startZbus();
  const client = await gateway.connect();
  await client.admin('declare-topic', { topic });
  /** A new connection that consumes the channel. */
  const consumer = async (channel, headers = { window: 100 }) => {
    const other = await gateway.connect();
    assert.is((await other.must('consume', { topic, channel, ...headers })).cmd, 'consume-ack');
    return other;
  };
  const declare = (channel, more = {}) => client.admin('declare-channel', { topic, channel, ...more });
  const query = (channel) => client.admin('query-channel', { topic, channel });
  return { gateway, client, consumer, declare, query };
}

test('what is produced is consumed, with its tag, id, type and headers', async () => {
  const { client, consumer } = await withStream();
  const body = Buffer.from([0, 255, 13, 10, 13, 10]);
  const headers = { topic, tag: 'a.b', id: 'm1', 'x-shift': 'night', 'content-type': 'image/x-raw', token: 'a:secret' };
  const ack = await client.ask('produce', headers, body);
  assert.equal([ack.status, ack.cmd, ack.offset, ack.msgid], [200, 'produce-ack', '0', 'm1']);
  client.send('produce', { topic, ack: false }, 'unacknowledged');

  const [first, second] = await (await consumer(undefined)).take(2);
  assert.equal(first.body, body);
  assert.equal(
    ['cmd', 'topic', 'channel', 'offset', 'tag', 'id', 'x-shift', 'content-type', 'token'].map((name) => first[name]),
    ['stream', topic, topic, '0', 'a.b', 'm1', 'night', 'image/x-raw', undefined],
  );
  assert.equal([second.offset, second.text, second.tag], ['1', 'unacknowledged', undefined]);
  assert.equal(client.pushed, []);
});

test('an MQTT publish on T/a/b reaches stream T with the tag a.b, and the reverse', async () => {
  const { gateway, client, consumer } = await withStream();
  const reader = await consumer(undefined);
  await (await mqttClient(gateway.port())).publishAsync('jobs/a/b', 'from MQTT', { qos: 1 });
  const [message] = await reader.take(1);
  assert.equal([message.tag, message.text], ['a.b', 'from MQTT']);

  const subscriber = await subscribe(gateway.port(), 'jobs/#');
  await client.produce(topic, ['from zbus'], { tag: 'a.b' });
  const [heard] = await subscriber.first(1);
  assert.equal([heard.topic, heard.text], ['jobs/a/b', 'from zbus']);
});

test('a channel starts at zero, at the latest, at a time or at an offset, and a second declaration leaves it there', async () => {
  const { client, consumer, declare, query } = await withStream();
  await client.produce(topic, ['a', 'b']);
  const time = await boundary();
  await client.produce(topic, ['c', 'd']);
  const cases = [
    [{ startOffset: 0 }, 'abcde'],
    [{}, 'e'],
    [{ startTime: time }, 'cde'],
    [{ startOffset: 3 }, 'de'],
    [{ consumeStartOffset: 1 }, 'bcde'],
    [{ consumeStartTime: new Date(time).toISOString() }, 'cde'],
  ];
  for (const [index, [start]] of cases.entries()) await declare(`c${index}`, start);
  await client.produce(topic, ['e']);
  for (const [index, [, expected]] of cases.entries()) {
    const reader = await consumer(`c${index}`, { ack: false });
    assert.is((await reader.texts(expected.length)).join(''), expected);
  }
  await declare('c0', { startOffset: 0 });
  const { position, pending, delivered } = await query('c0');
  assert.equal([position, pending, delivered], [5, 0, 5]);
});

test('in a tag filter * is one part and # is one or more', async () => {
  const { client, consumer, declare, query } = await withStream();
  const tags = ['', 'abc', 'abc.x', 'abc.x.y', 'abc.x.xyz', 'x.abc', 'x.abc.y', 'x.abc.y.z', 'abcd'];
  const expected = {
    abc: ['abc'],
    'abc.*': ['abc.x'],
    'abc.#': ['abc.x', 'abc.x.y', 'abc.x.xyz'],
    'abc.*.xyz': ['abc.x.xyz'],
    '*.abc.*': ['x.abc.y'],
    '*.abc.#': ['x.abc.y', 'x.abc.y.z'],
    '#': tags.slice(1),
    '': tags,
  };
  for (const [index, tag] of Object.keys(expected).entries()) await declare(`c${index}`, { tag });
  await Promise.all(tags.map((tag) => client.produce(topic, [tag], { tag })));
  for (const [index, wanted] of Object.values(expected).entries()) {
    assert.is((await query(`c${index}`)).pending, wanted.length);
    assert.equal(await (await consumer(`c${index}`)).texts(wanted.length), wanted);
  }
});

test('a shared channel gives each message to one consumer, and each channel gets them all', async () => {
  const { client, consumer, declare } = await withStream();
  await Promise.all([declare('shared'), declare('other')]);
  const [one, two, other] = [await consumer('shared'), await consumer('shared'), await consumer('other')];
  await client.produce(topic, 'abcdef'.split(''));
  assert.equal([await one.texts(3), await two.texts(3)], ['ace'.split(''), 'bdf'.split('')]);
  assert.equal(await other.texts(6), 'abcdef'.split(''));
});

test('an exclusive channel refuses a second consumer, and deleteOnExit goes with its only one', async () => {
  const { client, consumer, declare, query } = await withStream();
  await Promise.all([declare('mine', { exclusive: true }), declare('brief', { deleteOnExit: true })]);
  for (const channel of ['mine', 'brief']) {
    const first = await consumer(channel);
    const refusal = await client.ask('consume', { topic, channel });
    assert.is(refusal.status, 403);
    assert.match(refusal.text, 'exclusive');
    first.close();
  }
  await waitFor(
    'the channel to go',
    async () => (await client.ask('query-channel', { topic, channel: 'brief' })).status === 404,
  );
  await waitFor('the consumer to go', async () => (await query('mine')).consumers === 0);
  await consumer('mine');
});

test('at most `window` are unacknowledged, and the position moves only over a run of acks', async () => {
  const { client, consumer } = await withStream();
  await client.produce(topic, 'abcdef'.split(''));
  const reader = await consumer(undefined, { window: 2 });
  const standing = async () => {
    const { position, inFlight } = await reader.admin('query-channel', { topic });
    return { position, inFlight, more: reader.pushed.length };
  };
  const [a, b] = await reader.take(2);
  assert.equal(await standing(), { position: 0, inFlight: 2, more: 0 });
  reader.ack(b);
  reader.ack(b);
  assert.equal(await reader.texts(1), ['c']);
  assert.equal(await standing(), { position: 0, inFlight: 2, more: 0 });
  reader.ack(a);
  assert.equal(await reader.texts(1), ['d']);
  assert.equal(await standing(), { position: 2, inFlight: 2, more: 0 });
});

test('only what is unacknowledged comes again, in order, after a disconnect or a timeout', async () => {
  const { client, consumer, declare } = await withStream();
  // Large enough that the first are read back from the disk.
  await client.produce(
    topic,
    'abcd'.split('').map((letter) => letter.repeat(400_000)),
  );
  const brief = (messages) => messages.map(({ text, attempt }) => `${text[0]}${text.length / 100_000}#${attempt}`);
  const first = await consumer(undefined);
  first.ack((await first.take(4))[1]);
  first.close();
  assert.equal(brief(await (await consumer(undefined)).take(3)), ['a4#2', 'c4#2', 'd4#2']);

  await declare('slow', { ackTimeout: '50ms', startOffset: 3 });
  const slow = await consumer('slow', {});
  const copies = await slow.take(3);
  assert.equal(brief(copies), ['d4#1', 'd4#2', 'd4#3']);
  slow.ack(copies[0]);
  assert.is((await slow.admin('query-channel', { topic, channel: 'slow' })).pending, 0);
});

test('a paused stream or channel takes messages and delivers none until it is resumed', async () => {
  const { client, consumer, query } = await withStream();
  const reader = await consumer(undefined);
  for (const kind of ['topic', 'channel']) {
    assert.is((await client.admin(`pause-${kind}`, { topic })).state, 'paused');
    await client.produce(topic, [kind]);
    const { state, inFlight, pending } = await query(topic);
    assert.equal([state, inFlight, pending], ['paused', 0, 1]);
    await client.admin(`resume-${kind}`, { topic });
    const [message] = await reader.take(1);
    assert.is(message.text, kind);
    reader.ack(message);
    await reader.admin('query-channel', { topic });
  }
});

test('skip-to-end, set-to-time and set-to-offset move a channel under its consumer', async () => {
  const { client, consumer } = await withStream();
  await client.produce(topic, ['a']);
  const time = await boundary();
  await client.produce(topic, ['b', 'c']);
  const reader = await consumer(undefined, { window: 1 });
  assert.equal(await reader.texts(1), ['a']);
  const skipped = await client.admin('skip-to-end', { topic });
  assert.equal([skipped.position, skipped.pending, skipped.dropped], [3, 0, { skipped: 3 }]);
  await client.produce(topic, ['d']);
  assert.equal(await reader.texts(1), ['d']);
  await client.admin('set-to-time', { topic, time });
  assert.equal(await reader.texts(1), ['b']);
  await client.admin('set-to-offset', { topic, offset: 2 });
  assert.equal(await reader.texts(1), ['c']);
});

test('quit-consumers, unconsume and removal end consumers, and a stream declared again is empty', async () => {
  const { client, consumer, declare, query } = await withStream();
  await Promise.all([declare('one'), declare('two')]);
  const why = async (reader) =>
    (await reader.take(1)).map(({ cmd, channel, reason }) => `${cmd} ${channel} ${reason}`)[0];
  const [one, two] = [await consumer('one'), await consumer('two')];
  assert.is((await client.admin('quit-consumers', { topic, channel: 'one' })).quit, 1);
  assert.is(await why(one), 'quit one quit');
  assert.is((await client.admin('quit-consumers', { topic })).quit, 1);
  assert.is(await why(two), 'quit two quit');

  await one.must('consume', { topic, channel: 'one' });
  await one.must('unconsume', { topic, channel: 'one' });
  assert.is((await query('one')).consumers, 0);
  await one.must('consume', { topic, channel: 'one' });
  assert.is(await client.admin('remove-channel', { topic, channel: 'one' }), true);
  assert.is(await why(one), 'quit one removed');
  assert.is(await client.admin('remove-channel', { topic, channel: 'one' }), false);

  await client.produce(topic, ['a']);
  assert.equal(
    [await client.admin('remove-topic', { topic }), await client.admin('remove-topic', { topic })],
    [true, false],
  );
  const { depth, channels } = await client.admin('declare-topic', { topic });
  assert.equal([depth, channels], [0, []]);
});

test('query-topic and status show a stream and its channels, under either spelling of its fields', async () => {
  const { gateway, client, declare } = await withStream();
  await client.admin('declare-topic', {
    topic: 'calc',
    rpcFlag: true,
    properites: { a: 'b' },
    appId: 'ann',
    createdTime: 5,
  });
  const { name, rpc, properties, appid, createdTime } = await client.admin('query-topic', { topic: 'calc' });
  assert.equal([name, rpc, properties, appid, createdTime], ['calc', true, { a: 'b' }, 'ann', 5]);

  await declare('c');
  await client.produce(topic, ['a', 'b']);
  const { streams } = await gateway.status();
  assert.equal(
    streams.map((stream) => stream.name),
    ['journal', topic, 'calc'],
  );
  assert.equal([streams[1].depth, streams[1].state, streams[1].size > 0], [2, 'open', true]);
  assert.equal(streams[1].channels, [
    { name: 'c', state: 'idle', position: 0, pending: 2, delivered: 0, dropped: {}, consumers: 0 },
  ]);
});

test('trace finds a message by offset, or by id within a time, and says where each channel stands', async () => {
  const { client, consumer, declare } = await withStream();
  await Promise.all(['waiting', 'busy', 'ahead', 'finished'].map((channel) => declare(channel)));
  await declare('picky', { tag: 'other' });
  await client.produce(topic, ['old'], { id: 'same' });
  const time = await boundary();
  await client.produce(topic, ['new'], { id: 'same', tag: 'a.b' });
  await declare('late');
  await (await consumer('busy')).take(2);
  await (await consumer('finished', { ack: false })).take(2);
  const ahead = await consumer('ahead');
  ahead.ack((await ahead.take(2))[1]);

  const { message, channels } = await ahead.admin('trace', { topic, offset: 1 });
  assert.equal([message.offset, message.id, message.tag, message.body], [1, 'same', 'a.b', 'new']);
  assert.equal(Object.fromEntries(channels.map(({ channel, state }) => [channel, state])), {
    waiting: 'pending',
    busy: 'in-flight',
    ahead: 'done',
    finished: 'done',
    picky: 'filtered',
    late: 'skipped',
  });
  assert.is((await client.admin('trace', { topic, msgid: 'same' })).message.body, 'old');
  assert.is((await client.admin('trace', { topic, msgid: 'same', from: time })).message.body, 'new');
  for (const absent of [{ offset: 2 }, { msgid: 'sam' }, { msgid: 'same', to: 1000 }]) {
    assert.is((await client.ask('trace', {}, { topic, ...absent })).status, 404);
  }
});

test('with the memory for deliveries full, every channel still runs 16 ahead, and more once there is room', async () => {
  const gateway = await startZbus({ config: '[limits]\nmemory = "1MB"\n' });
  const [client, hoarder, worker] = [await gateway.connect(), await gateway.connect(), await gateway.connect()];
  const inFlight = async (name) => (await client.admin('query-channel', { topic: name, channel: name })).inFlight;
  for (const name of ['a', 'b']) {
    await client.admin('declare-topic', { topic: name });
    await client.produce(name, Array(3000).fill('x'));
  }

  // Three eighths of 1 MB, at 194 bytes each.
  await hoarder.must('consume', { topic: 'a', window: 3000 });
  await hoarder.take(2027);
  await worker.must('consume', { topic: 'b', window: 1000 });
  await worker.take(16);
  assert.equal([await inFlight('a'), await inFlight('b')], [2027, 16]);

  await client.admin('remove-topic', { topic: 'a' });
  await worker.take(1000 - 16);
});

test.run();
