import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { WebSocket } from 'ws';
import { ByteBuilder } from '../../src/base/bytes.ts';
import { FrameReader, writeFrame, writtenLength } from '../../src/protocols/zbus/frames.ts';
import { authTable } from '../support/access.ts';
import { listener } from '../support/gateway.ts';
import { mqttClient } from '../support/mqtt.ts';
import { connectTo } from '../support/network.ts';
import { seeded } from '../support/random.ts';
import { cleanUp, tempFolder, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';
import { decodeFrame, encodeFrame, startZbus, zbusOver } from '../support/zbus.ts';

const topic = 'jobs';

async function assertRefusals(client, cases) {
  for (const [status, reason, cmd, headers, body] of cases) {
    const reply = await client.ask(cmd, headers, body);
    assert.equal(
      [reply.status, reply.text.includes(reason)],
      [status, true],
      `${reason}: ${reply.status} ${reply.text}`,
    );
  }
}

function readFrames(pieces) {
  const found = [];
  const onFrame = ({ url, headers, body }) => found.push([url, Object.fromEntries(headers), body.toString('latin1')]);
  const reader = new FrameReader({ onFrame, onHead() {}, onBadFrame: () => found.push('bad') }, { packet_size: 100 });
  for (const piece of pieces) reader.push(piece);
  return found;
}

test('frames are found however they are split, and so are the faults in damaged ones', () => {
  const bytes = Buffer.concat([
    encodeFrame({ cmd: 'é' }, 'a\r\n\r\nb'),
    Buffer.from('\r\nPOST /put/ HTTP/1.1\nA:b\n\n'),
    encodeFrame({}, 'c'),
  ]);
  assert.equal(readFrames([bytes]), [
    ['/', { cmd: 'é', 'content-length': '6' }, 'a\r\n\r\nb'],
    ['/put/', { a: 'b' }, ''],
    ['/', { 'content-length': '1' }, 'c'],
  ]);
  const random = seeded(1);
  for (let round = 0; round < 3000; round++) {
    const input = round < 50 ? bytes : random.mutate(bytes);
    assert.equal(readFrames(random.split(input, random.pick([1, 7, 60]))), readFrames([input]));
  }
});

test("a header's value cannot start another header", () => {
  const sink = new ByteBuilder();
  writeFrame(sink, 200, { tag: 'a\r\ncontent-length: 9\r\n\r\n' }, Buffer.from('b'));
  const { tag, text, length } = decodeFrame(sink.bytes);
  assert.equal([tag, text, length], ['a%0D%0Acontent-length: 9%0D%0A%0D%0A', 'b', writtenLength(sink.bytes)]);
});

test('a bad request gets 400, 403 or 404 with the reason, and the connection goes on', async () => {
  const gateway = await startZbus();
  const client = await gateway.connect();
  await client.admin('declare-topic', { topic });
  const names = ['../../x', 'a/b', '..', 'a+', '#', 'a\0', ' a', 'x'.repeat(256)];
  await assertRefusals(client, [
    ...names.map((name) => [400, 'the stream name', 'declare-topic', {}, { topic: name }]),
    ...names.map((channel) => [400, 'the channel name', 'declare-channel', {}, { topic, channel }]),
    ...['dev', 'fwd', 'journal', '$SYS'].map((name) => [403, 'is reserved', 'declare-topic', {}, { topic: name }]),
    ...['a/b', 'a+', '#', 'x'.repeat(256), '.'.repeat(250)].map((tag) => [400, 'the tag', 'produce', { topic, tag }]),
    ...['#.a', 'a*', 'a/b', '+'].map((tag) => [400, 'the tag filter', 'declare-channel', {}, { topic, tag }]),
    ...['0', '1.5', 'many', '65537'].map((window) => [400, 'window is', 'consume', { topic, window }]),
    [400, 'cmd is missing', undefined],
    [400, 'there is no command "constructor"', 'constructor'],
    [400, 'topic is missing', 'produce'],
    [400, 'ack is "maybe"', 'produce', { topic, ack: 'maybe' }],
    [400, 'id is over', 'produce', { topic, id: 'x'.repeat(200) }],
    [400, 'content-type', 'produce', { topic, 'content-type': 'a\x01' }],
    [400, 'not a JSON object', 'declare-topic', {}, '{"topic":'],
    [400, 'topic must be a single value', 'declare-topic', {}, { topic: ['a'] }],
    [400, 'properties must be', 'declare-topic', {}, { topic, properties: { a: {} } }],
    [400, 'not at both', 'declare-channel', {}, { topic, startOffset: 0, startTime: 5 }],
    [400, 'startOffset is "-1"', 'declare-channel', {}, { topic, startOffset: -1 }],
    [400, 'time is missing', 'set-to-time', {}, { topic }],
    [400, 'offset or msgid is missing', 'trace', {}, { topic }],
    [403, 'built in', 'remove-topic', {}, { topic: 'journal' }],
    [403, 'the journal takes no', 'produce', { topic: 'journal' }],
    [404, 'no stream "nope"', 'produce', { topic: 'nope', ack: false }],
    [404, 'no stream "nope"', 'query-topic', {}, { topic: 'nope' }],
    [404, 'no channel "nope"', 'consume', { topic, channel: 'nope' }],
    [404, 'no channel "nope"', 'ack', { topic, channel: 'nope', offset: 0 }],
    [404, 'nobody waits', 'route', { receiver: 'nobody' }],
  ]);
  assert.equal(await client.produce(topic, ['first']), [0]);

  for (const name of ['catalog', '..\\x', '__proto__', 'Jobs', 'kessel ü'])
    await client.admin('declare-topic', { topic: name });
  const folders = readdirSync(`${gateway.data}/streams`).filter((name) => name !== 'catalog');
  assert.equal(
    folders.map((name) => /^[\da-f-]{36}$/.test(name)),
    Array(6).fill(true),
  );
});

test('input that cannot be followed gets a 400 after the replies before it, and ends only that connection', async () => {
  const gateway = await startZbus({ config: '[limits]\npacket_size = 1000\n' });
  const client = await gateway.connect();
  for (const [input, reason] of [
    ['\x10\x0c\x00\x04MQTT', 'a request starts with'],
    ['HEAD /get/?topic=jobs HTTP/1.1\r\n\r\n', 'a request starts with'],
    ['GET / HTTP/1.1\r\ntoken hunter2\r\n\r\n', 'header 1 is not'],
    ['GET / HTTP/1.1\r\ncontent-length: -1\r\n\r\n', 'must be a whole number'],
    ['GET / HTTP/1.1\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n', 'given twice'],
    ['GET / HTTP/1.1\r\ncontent-length: 1001\r\n\r\n', 'limits.packet_size'],
    ['GET / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n', 'cannot be chunked'],
    [`GET /${'a'.repeat(17_000)}`, 'the headers are over'],
  ]) {
    const peer = await connectTo(gateway.port('zbus'));
    peer.write(Buffer.concat([encodeFrame({ cmd: 'declare-topic', topic }), Buffer.from(input)]));
    await peer.closed();
    const first = decodeFrame(peer.bytes);
    const second = decodeFrame(peer.bytes.subarray(first.length));
    assert.equal([first.status, second.status, second.text.includes(reason)], [200, 400, true], second.text);
  }
  assert.equal(await client.produce(topic, ['first']), [0]);
  assert.not.match(gateway.stderr, 'hunter2');
});

test('a transaction is stored whole or not at all, and a plain batch message by message', async () => {
  const gateway = await startZbus();
  const client = await gateway.connect();
  await Promise.all([topic, 'other'].map((name) => client.admin('declare-topic', { topic: name })));
  const batch = async (inTx, members, body = 'x') => {
    const first = { 'batch-size': members.length, 'batch-in-tx': inTx };
    const asked = members.map((member, index) =>
      client.ask('produce', { topic, ...(index === 0 && first), ...member }, body),
    );
    return (await Promise.all(asked)).map(({ status, offset }) => offset ?? status).join(' ');
  };
  assert.is(await batch(true, [{}, { tag: 'a/b' }, {}]), '400 400 400');
  assert.is(await batch(true, [{ topic: 'nope' }, {}]), '404 404');
  assert.is(await batch(true, [{}, { topic: 'other' }]), '400 400');
  assert.is(await batch(true, [{}, {}, {}, {}, {}], 'x'.repeat(1e6)), '400 400 400 400 400');
  assert.is(await batch(true, [{}, { tag: 'a' }, {}]), '0 1 2');
  assert.is(await batch(false, [{}, { tag: 'a/b' }, {}]), '3 400 4');

  const quitter = await gateway.connect();
  quitter.send('produce', { topic, 'batch-size': 2, 'batch-in-tx': true }, 'x');
  await quitter.admin('query-topic', { topic });
  assert.equal(await client.produce(topic, ['between']), [5]);
  quitter.close();
  await quitter.closed();
  assert.is((await client.admin('query-topic', { topic })).depth, 6);
});

test('appid and token are a user under the common access rules', async () => {
  const folder = tempFolder();
  const acl =
    'user root\ntopic #\ntopic $admin\nuser ann\ntopic jobs/#\ntopic deny jobs/secret\nuser bob\ntopic read jobs/#\nuser eve\ntopic other';
  const passwords = { root: 'r00t-pw', ann: 'ann:pw', bob: 'bob-pw', eve: 'eve-pw' };
  const gateway = await startZbus({ folder, config: authTable(folder, passwords, acl) });
  const [root, ann, bob, eve] = await Promise.all(
    Object.entries(passwords).map(([appid, token]) => gateway.connect({ appid, token })),
  );
  await root.admin('declare-topic', { topic });
  await root.produce(topic, ['hidden'], { tag: 'secret' });
  await ann.admin('declare-topic', { topic });
  await ann.produce(topic, ['open']);
  await ann.admin('declare-channel', { topic, channel: 'anns', startOffset: 0 });

  await assertRefusals(await gateway.connect(), [
    [403, 'needs a user name and password', 'query-topic', { topic }],
    [403, 'password is wrong', 'query-topic', { topic, appid: 'nobody', token: 'guess' }],
    [200, 'jobs', 'query-topic', { topic, token: 'ann:ann:pw' }],
    [200, 'jobs', 'query-topic', { topic }],
  ]);
  await assertRefusals(ann, [
    ...['remove-topic', 'pause-topic', 'resume-topic', 'quit-consumers'].map((cmd) => [403, '$admin', cmd, { topic }]),
    [403, '$admin', 'declare-topic', { topic: 'new' }],
    [403, '$admin', 'declare-topic', {}, { topic, rpc: true, appid: 'root' }],
    [403, '$admin', 'declare-channel', { topic, channel: 'gift', owner: 'bob' }],
    [403, 'may not write', 'produce', { topic, tag: 'secret' }],
    [403, 'may not read', 'trace', { topic, offset: 0 }],
    [403, 'may not read', 'declare-channel', { topic, channel: 'spy', tag: 'secret' }],
  ]);
  const changes =
    'consume ack declare-channel remove-channel pause-channel resume-channel skip-to-end set-to-time set-to-offset quit-consumers';
  await assertRefusals(bob, [
    ...changes.split(' ').map((cmd) => [403, "another user's", cmd, { topic, channel: 'anns', offset: 0, time: 0 }]),
    [403, 'may not write', 'produce', { topic }],
  ]);
  await assertRefusals(
    eve,
    ['query-topic', 'consume', 'trace'].map((cmd) => [403, 'no access', cmd, { topic, offset: 1 }]),
  );

  await ann.must('consume', { topic, channel: 'anns', ack: false });
  assert.equal(await ann.texts(1), ['open']);
  assert.equal((await root.admin('query-channel', { topic, channel: 'anns' })).dropped, { 'not-authorized': 1 });
  await root.admin('declare-channel', { topic, channel: 'gift', owner: 'bob' });
  await bob.must('consume', { topic, channel: 'gift' });

  authTable(folder, { ...passwords, bob: 'changed' }, acl);
  await gateway.reload();
  await bob.closed();
  assert.equal(await ann.produce(topic, ['still here']), [2]);
  assert.equal(await ann.texts(1), ['still here']);

  authTable(folder, passwords, 'user root\ntopic #\ntopic $admin');
  await gateway.reload();
  await root.produce(topic, ['kept for ann']);
  assert.equal(
    (await ann.take(1)).map(({ cmd, reason }) => [cmd, reason]),
    [['quit', 'not-authorized']],
  );
  assert.is((await root.admin('query-channel', { topic, channel: 'anns' })).pending, 1);
  assert.not.match(gateway.stderr, /guess|-pw/);
});

test('a client that must log in is dropped if it does not in time, and one that need not may stay silent', async () => {
  const folder = tempFolder();
  const config = `[limits]\nlogin_timeout = "200ms"\n${authTable(folder, { ann: 'pw' })}${listener('zbus', 'allow_anonymous = true')}`;
  const gateway = await startZbus({ folder, config });
  const silent = await gateway.connect();
  const [unfinished, stranger, beating] = await Promise.all(
    [0, 1, 1].map((index) => connectTo(gateway.port('zbus', index))),
  );
  unfinished.write('GET / HT');
  beating.write(encodeFrame({ cmd: 'heartbeat' }));
  await Promise.all([unfinished, stranger, beating].map((peer) => peer.closed()));
  assert.is(beating.bytes.length, 0);
  assert.is((await silent.admin('query-topic', { topic: 'journal' })).name, 'journal');
});

test('on a WebSocket each message is one frame, even behind a backlog, and a foreign page is refused', async () => {
  const gateway = await startZbus({ keys: 'origins = ["http://panel.test"]' });
  const open = (origin) => {
    const socket = new WebSocket(`ws://127.0.0.1:${gateway.port('zbus')}/`, { origin });
    cleanUp(() => socket.on('error', () => {}).terminate());
    return once(socket, 'open').then(() => socket);
  };
  assert.match(await open('http://other.test').catch(String), '403');
  const socket = await open('http://panel.test');
  const client = zbusOver((bytes) => socket.send(bytes));
  const kinds = new Set();
  socket.on('message', (bytes, isBinary) => {
    kinds.add(decodeFrame(bytes)?.length === bytes.length ? isBinary : 'not one frame');
    client.receive(bytes);
  });
  await client.admin('declare-topic', { topic });
  const bodies = Array.from({ length: 400 }, (_, index) => `${index}`.padEnd(index % 4 === 0 ? 100_000 : 10));
  await client.produce(topic, bodies);
  await client.must('consume', { topic, ack: false });
  socket.pause();
  await gateway.statusWhere(({ streams }) => streams[1].channels[0].delivered > 0);
  socket.resume();
  assert.ok((await client.texts(400)).join() === bodies.join());
  assert.equal([...kinds], [true]);

  socket.send(encodeFrame({ cmd: 'query-topic', topic }).toString());
  await waitFor('a text reply', () => kinds.has(false));
});

test('a consumer that stops reading holds up nobody, and loses nothing', async () => {
  const gateway = await startZbus();
  const client = await gateway.connect();
  await client.admin('declare-topic', { topic });
  const stuck = await connectTo(gateway.port('zbus'));
  stuck.socket.pause().write(encodeFrame({ cmd: 'consume', topic, window: 1000 }));
  await gateway.statusWhere(({ streams }) => streams[1].channels[0]?.consumers === 1);
  const publisher = await mqttClient(gateway.port());
  for (let count = 0; count < 60; count++) await publisher.publishAsync(topic, Buffer.alloc(500_000), { qos: 1 });
  const { inFlight, pending, consumers } = await client.admin('query-channel', { topic });
  assert.equal([inFlight < 40, pending, consumers], [true, 60, 1]);
});

test.run();
