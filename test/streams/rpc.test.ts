// Needs: curl
import * as assert from 'uvu/assert';
import { authTable } from '../support/access.ts';
import { makeCertificates } from '../support/certificates.ts';
import { connectTo } from '../support/network.ts';
import { run, start } from '../support/process.ts';
import { tempFolder, test } from '../support/suite.ts';
import { startZbus } from '../support/zbus.ts';

/** Resolves to `<status> <body>`. */
function curlOn(gateway, scheme = 'http') {
  return async (path, ...flags) => {
    const url = `${scheme}://127.0.0.1:${gateway.port('zbus')}${path}`;
    const { stdout, stderr } = await run('curl', [
      '-sSg',
      '--noproxy',
      '*',
      '-w',
      '%{stderr}%{http_code}',
      ...flags,
      url,
    ]);
    return `${stderr} ${stdout}`.trim();
  };
}

async function startService(gateway) {
  const service = start(process.execPath, [
    'docs/examples/zbus-service.mjs',
    `tcp://127.0.0.1:${gateway.port('zbus')}`,
  ]);
  await service.printed(/1 \+ 2 = 3/);
}

test('curl alone declares, puts, gets, queries and removes', async () => {
  const curl = curlOn(await startZbus());
  assert.match(await curl('/declare-topic/?topic=jobs'), '200 {"name":"jobs"');
  assert.match(await curl('/declare-channel/?topic=jobs&&channel=c&&tag=a.*'), '200 {"topic":"jobs","channel":"c"');
  assert.is(await curl('/put/?topic=jobs&&body=h%C3%A9+1&id=m'), '200 {"offset":0,"msgid":"m"}');
  assert.match(
    await curl('/put?topic=jobs&tag=a.b', '--data-binary', 'a=b&c', '-H', 'Expect: 100-continue'),
    '200 {"offset":1',
  );
  assert.is(await curl('/get/?topic=jobs'), '200 hé 1');
  assert.is(await curl('/get/?topic=jobs&channel=c', '--http1.0'), '200 a=b&c');
  assert.is(await curl('/get/?topic=jobs&channel=c&timeout=20'), '204');
  assert.match(await curl('/query-channel/?topic=jobs&channel=c'), '"position":2,"pending":0,"delivered":1');
  assert.match(await curl('/query-topic/?topic=jobs'), '"depth":2');
  assert.match(await curl('/trace/?topic=jobs&msgid=m'), '"body":"hé 1"');
  await curl('/put/?body=%ff%00%2B%&topic=jobs');
  assert.match(await curl('/trace/?topic=jobs&offset=2'), `"body":"${btoa('\xff\0+%')}"`);
  assert.is(await curl('/remove-channel/?topic=jobs&channel=c'), '200 true');
  assert.is(await curl('/remove-topic/?topic=jobs'), '200 true');
  assert.match(await curl('/get/?topic=jobs'), '404 there is no stream "jobs"');
  assert.match(await curl('/put/'), '400 topic is missing');
  assert.match(await curl('/favicon.ico'), '404 there is no command');
});

test('a get waits for the next message, and one whose client has gone takes none', async () => {
  const gateway = await startZbus();
  const curl = curlOn(gateway);
  const consumers = (count) => gateway.statusWhere(({ streams }) => streams[1].channels[0]?.consumers === count);
  await curl('/declare-topic/?topic=jobs');
  const gone = await connectTo(gateway.port('zbus'));
  gone.write('GET /get/?topic=jobs&timeout=1h HTTP/1.1\r\n\r\n');
  await consumers(1);
  gone.socket.destroy();
  await consumers(0);
  const waiting = curl('/get/?topic=jobs&timeout=1h', '-i');
  await consumers(1);
  await curl('/put/?topic=jobs', '-H', 'content-type: text/html', '-d', '<b>');
  assert.match(await waiting, /content-security-policy: sandbox[^]*<b>$/);
});

test("a web page cannot use the URLs through a visitor's browser", async () => {
  const gateway = await startZbus();
  const image = ['-A', 'Mozilla/5.0', '-H', 'Accept-Language: en'];
  for (const flags of [
    ['-H', 'Origin: http://other.test'],
    ['-H', 'Sec-Fetch-Site: cross-site'],
    ['-H', 'Host: other.test'],
    image,
  ]) {
    assert.match(await curlOn(gateway)('/declare-topic/?topic=jobs', ...flags), /^403 /);
  }
  assert.is((await gateway.status()).streams.length, 1);
});

test('over TLS, curl logs in with -u or with appid and token', async () => {
  const folder = tempFolder();
  const { ca, server } = makeCertificates(folder);
  const keys = `tls = { cert = "${server.cert}", key = "${server.key}" }`;
  const curl = curlOn(await startZbus({ folder, keys, config: authTable(folder, { ann: 'pw' }) }), 'https');
  assert.match(await curl('/declare-topic/?topic=jobs', '--cacert', ca), /^403 /);
  assert.match(await curl('/declare-topic/?topic=jobs', '--cacert', ca, '-u', 'ann:pw'), '"appid":"ann"');
  assert.match(await curl('/put/?topic=jobs&body=a&appid=ann&token=pw', '--cacert', ca), /^200 /);
});

test('curl and ferrule stream call the example service', async () => {
  const gateway = await startZbus();
  const curl = curlOn(gateway);
  await startService(gateway);
  assert.is(await curl('/rpc/?topic=calc&&method=plus&&args=1,2'), '200 3');
  assert.is(await curl('/rpc/?topic=calc&method=echo&args=a,2,true'), '200 ["a",2,true]');
  assert.is(await curl('/rpc/?topic=calc&method=echo&args="a,b",[1,2]'), '200 ["a,b",[1,2]]');
  assert.is(await curl('/rpc/?topic=calc&method=echo'), '200 []');
  assert.is(await curl('/rpc/?topic=calc', '-d', '{"method":"plus","params":[3,4]}'), '200 7');
  assert.is(await curl('/rpc/?topic=calc&method=minus'), '404 there is no method minus');
  assert.is((await gateway.cli('stream', 'call', 'calc', 'plus', '-20', '62')).stdout, '42\n');
  await curl('/declare-topic/?topic=jobs');
  assert.match(await curl('/rpc/?topic=jobs&method=plus'), '400 the stream "jobs" is not declared as rpc');
});

test('the gateway stamps each call, and each answer goes to its own caller, in any order', async () => {
  const gateway = await startZbus();
  const [service, ann, bob] = [await gateway.connect(), await gateway.connect(), await gateway.connect()];
  await service.admin('declare-topic', { topic: 'calc', rpc: true });
  await service.must('consume', { topic: 'calc', window: 2 });
  const calls = [ann, bob].map((caller, index) =>
    caller.ask('produce', { topic: 'calc', id: 'same', sender: 'forged' }, `${index}`),
  );
  const [first, second] = await service.take(2);
  assert.equal([first.id, new Set([first.sender, second.sender, 'forged']).size], ['same', 3]);
  service.send('route', { recver: second.sender, id: second.id, 'x-took': 5 }, `for ${second.text}`);
  service.send('route', { receiver: first.sender, id: first.id, 'x-took': 5 }, `for ${first.text}`);
  assert.equal(
    (await Promise.all(calls)).map((reply) => `${reply.text} ${reply['x-took']}`),
    ['for 0 5', 'for 1 5'],
  );
  assert.is((await service.admin('query-channel', { topic: 'calc' })).pending, 0);
});

test('a call that nobody answers times out, and is not given to a service that comes later', async () => {
  const gateway = await startZbus();
  const client = await gateway.connect();
  await client.admin('declare-topic', { topic: 'calc', rpc: true });
  const { status, text } = await client.ask('produce', { topic: 'calc', timeout: 20 }, 'stale');
  assert.equal([status, text], [500, 'timeout: no service answered on "calc" in 20 ms']);
  await startService(gateway);
  assert.equal((await client.admin('query-channel', { topic: 'calc' })).dropped, { expired: 1 });
});

test.run();
