import { appendFileSync, readFileSync } from 'node:fs';
import { connect } from 'node:tls';
import * as assert from 'uvu/assert';
import { authTable } from '../support/access.ts';
import { makeCertificates } from '../support/certificates.ts';
import { cleanUp, tempFolder, test } from '../support/suite.ts';
import { boundary, startZbus, zbusOver } from '../support/zbus.ts';

const topic = 'jobs';
const keys = 'dialect = "0.11"';

async function started() {
  const gateway = await startZbus({ keys });
  return { gateway, client: await gateway.connect() };
}

test('consume is a long poll, answered under its own id, and is 404 until topic and group are declared', async () => {
  const { gateway, client } = await started();
  const group = { topic, consume_group: 'g' };
  assert.is((await client.ask('consume', group)).status, 404);
  assert.is((await client.must('declare', { topic })).json.topicName, topic);
  assert.is((await client.ask('consume', group)).status, 404);
  assert.is((await client.must('declare', { ...group, group_filter: 'a.*' })).json.groupName, 'g');

  client.send('heartbeat');
  client.send('consume', { ...group, id: 'given up' });
  const poll = client.ask('consume', { ...group, id: 'poll' });
  await client.must('query', group);
  const producer = await gateway.connect();
  await producer.produce(topic, ['filtered'], { tag: 'b' });
  await producer.produce(topic, ['{not json'], {
    tag: 'a.b',
    id: 'mine',
    'content-type': 'application/json',
    encoding: 'x',
  });
  await producer.produce(topic, ['next'], { tag: 'a.c' });
  const { text, origin_id, tag, encoding, 'content-type': type } = await poll;
  assert.equal(
    [text, origin_id, tag, encoding, type],
    ['{not json', 'mine', 'a.b', undefined, 'text/plain; charset=utf-8'],
  );
  assert.is((await client.must('query', group)).json.messageCount, 1);
  assert.equal(client.pushed, []);

  await client.must('empty', group);
  await client.must('unconsume', group);
  const { messageDepth, consumeGroupList } = (await client.must('query', { topic })).json;
  assert.equal([messageDepth, consumeGroupList[0].messageCount, consumeGroupList[0].consumerCount], [3, 0, 0]);
  const cutShort = client.ask('consume', group);
  await client.must('remove', group);
  assert.is((await cutShort).status, 404);
  await client.must('remove', { topic });
  assert.is((await client.ask('remove', { topic })).status, 404);
});

test('a group starts at an offset or a time, and its mask pauses it, keeps others out, deletes it or asks for acks', async () => {
  const { gateway, client } = await started();
  await client.must('declare', { topic });
  await client.produce(topic, ['a']);
  const time = await boundary();
  await client.produce(topic, ['b']);
  const declare = async (consume_group, more) => (await client.must('declare', { topic, consume_group, ...more })).json;
  const next = async (who, consume_group) => (await who.ask('consume', { topic, consume_group })).text;
  await declare('timed', { group_start_time: time, group_mask: 32 });
  assert.is((await declare('acked', { group_start_offset: 0, group_mask: 16 | 64 })).mask, 80);

  const first = await gateway.connect();
  assert.equal([await next(first, 'timed'), await next(first, 'acked'), await next(first, 'acked')], ['b', 'a', 'b']);
  assert.match(await next(client, 'acked'), 'exclusive');
  await first.must('ack', { topic, consume_group: 'acked', offset: 0 });
  first.close();
  await gateway.statusWhere(({ streams }) => streams[1].channels.length === 1);
  assert.is(await next(client, 'acked'), 'b');

  await declare(topic, { group_mask: 8 });
  const poll = next(client, topic);
  assert.is((await client.must('declare', { topic, topic_mask: 8 })).json.mask, 8);
  assert.is((await declare(topic, { group_mask: 0 })).messageCount, 2);
  await client.must('declare', { topic, topic_mask: 0 });
  assert.is(await poll, 'a');
});

test('route carries origin_status back to the caller', async () => {
  const { gateway, client: service } = await started();
  await service.must('declare', { topic, consume_group: topic, topic_mask: 1 | 2 });
  const call = (await gateway.connect()).ask('produce', { topic, ack: false, id: 'call' }, { method: 'plus' });
  const { sender, origin_id } = await service.must('consume', { topic });
  service.send('route', { recver: sender, id: origin_id, origin_status: 600, ack: false }, 'no such method');
  const { status, text } = await call;
  assert.equal([origin_id, status, text], ['call', 600, 'no such method']);
});

test("track_sub is answered with the server's address and topics, and again when they change", async () => {
  const { gateway, client } = await started();
  const address = `127.0.0.1:${gateway.port('zbus')}`;
  client.send('track_sub');
  await client.must('declare', { topic });
  const [before, after] = await client.take(2);
  assert.equal([before.cmd, before.json.serverAddress], ['track_pub', { address, sslEnabled: false }]);
  assert.equal(
    [before, after].map(({ json }) => Object.keys(json.serverTable[address].topicTable)),
    [['journal'], ['journal', topic]],
  );
  assert.ok(after.json.infoVersion > before.json.infoVersion);
  assert.equal((await client.must('tracker')).json.serverAddress, (await client.must('query')).json.serverAddress);
});

test('a tracker that has logged in keeps one idle connection open, and gives it no rights', async () => {
  const folder = tempFolder();
  const config = `[limits]\nlogin_timeout = "300ms"\n${authTable(folder, { ann: 'pw' })}`;
  const gateway = await startZbus({ folder, config, keys });
  const aTimeout = async () => (await gateway.connect()).closed();
  const tracker = await gateway.connect({ token: 'ann:pw' });
  await tracker.must('track_sub');
  const producer = await gateway.connect();
  await aTimeout();
  producer.send('heartbeat');
  for (let turn = 0; turn < 2; turn++) await aTimeout();
  assert.is((await producer.ask('query')).status, 403);
  await producer.must('declare', { topic, token: 'ann:pw' });

  producer.close();
  const next = await gateway.connect();
  await aTimeout();
  tracker.close();
  await next.closed();
});

test('ssl gives the certificate, and never a key that is in the same file', async () => {
  const { ca, server } = makeCertificates();
  const certificate = readFileSync(server.cert, 'utf8');
  appendFileSync(server.cert, readFileSync(server.key));
  const gateway = await startZbus({ keys: `${keys}\ntls = { cert = "${server.cert}", key = "${server.key}" }` });
  const socket = connect({ host: '127.0.0.1', port: gateway.port('zbus'), ca: readFileSync(ca) });
  cleanUp(() => socket.destroy());
  const client = zbusOver((bytes) => socket.write(bytes));
  socket.on('data', client.receive);
  assert.is((await client.must('ssl')).text, certificate);
});

test.run();
