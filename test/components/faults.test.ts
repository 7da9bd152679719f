// Needs: python3-protobuf protobuf-compiler
import { resolve } from 'node:path';
import * as assert from 'uvu/assert';
import { isAlive, LISTENERS, scripted, startComponents } from '../support/components.ts';
import { startGateway } from '../support/gateway.ts';
import { test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const numbers = (count, from = 0) => Array.from({ length: count }, (_, i) => `${from + i}`);
const bolt = (serializer, more = '', name = 'b') => scripted(name, serializer, `subscribe = "in/${name}"\n${more}`);
const settled = (count) => (bolt) => bolt.accepted === count && bolt.pending === 0;
const hex = (text) => Buffer.from(text, 'latin1').toString('hex');

/** Waits until every one of the lines has come out, however often. */
function allCameOut(gateway, lines) {
  const missing = () => {
    const seen = new Set(gateway.texts());
    return lines.filter((line) => !seen.has(line));
  };
  return waitFor(
    () => `${missing().slice(0, 10)}`,
    () => missing().length === 0,
  );
}

async function setAside(gateway, ...name) {
  const { stdout } = await gateway.cli('component', 'set-aside', ...name);
  return stdout.split('\n').filter(Boolean).map(JSON.parse);
}

for (const serializer of ['protobuf', 'json']) {
  test(`a ${serializer} bolt that is killed in mid-stream loses no message`, async () => {
    const gateway = await startComponents(bolt(serializer));
    const lines = [...numbers(1000), 'once slow 600', ...numbers(1000, 1000)];
    gateway.send('b', lines);
    await gateway.printed(/being slow/);
    process.kill((await gateway.component('b')).pid, 'SIGKILL');
    const { delivered, restarts, replayed } = await gateway.component('b', settled(2001));
    assert.equal([delivered, restarts], [2001, 1]);
    assert.ok(replayed >= 1 && replayed <= 256);
    await allCameOut(gateway, lines);
    assert.match(gateway.stderr, 'component b: it was killed by SIGKILL. Starting it again in 0.1 s.');
  });
}

test('a bolt that hangs is found by the heartbeat, and is killed with all that it started', async () => {
  const gateway = await startComponents(bolt('json', 'timeout = "2s"'));
  const lines = ['1', 'once hang', '2'];
  gateway.send('b', lines);
  const [, grandchild] = await gateway.printed(/hanging with (\d+)/);
  await gateway.printed(/component b: it did not answer a heartbeat within 2 s/);
  assert.is((await gateway.component('b', settled(3))).delivered, 3);
  await allCameOut(gateway, lines);
  await waitFor('the grandchild to end', () => !isAlive(grandchild));
});

test('a tuple that always fails, or is never answered, is set aside and counted, and holds up no other', async () => {
  const config = bolt('protobuf', 'timeout = "2s"\nretries = 1');
  const gateway = await startComponents(config);
  gateway.send('b', ['1', 'fail', 'hold', 'once fail', '2']);
  const { delivered, dropped, replayed } = await gateway.component('b', settled(5));
  assert.equal([delivered, dropped, replayed], [3, { 'set-aside': 2 }, 3]);
  assert.equal(gateway.texts(), ['1', '2', 'once fail']);

  await gateway.stop('SIGKILL');
  const restarted = await startGateway('', { folder: gateway.folder });
  assert.equal(
    (await setAside(restarted)).map(({ component, topic, payload, reason }) => [component, topic, payload, reason]),
    [
      ['b', 'in/b', 'fail', 'the bolt failed it'],
      ['b', 'in/b', 'hold', 'the bolt did not acknowledge it in time'],
    ],
  );
  assert.equal(await setAside(restarted, 'other'), []);
});

test('what was set aside can be discarded, or retried by the mended bolt alone', async () => {
  const other = scripted('other', 'json', 'subscribe = "in/#"\nretries = 0');
  const first = await startComponents(bolt('json', 'retries = 0') + other);
  first.send('b', ['fail 1', 'fail 2']);
  for (const name of ['b', 'other']) assert.is((await first.component(name, settled(2))).set_aside, 2);
  await first.stop();

  const command = JSON.stringify([process.execPath, resolve('scripts/bench/component-echo.mjs'), 'protobuf']);
  const mended = `[[component]]\nname = "b"\nsubscribe = "in/b"\ncommand = ${command}\n`;
  const gateway = await startComponents(mended + other, { folder: first.folder });
  assert.is((await gateway.cli('component', 'retry', 'b')).stdout, '2 set aside will be sent again\n');
  const { delivered, set_aside } = await gateway.component('b', settled(4));
  assert.equal([delivered, set_aside, (await gateway.component('other')).accepted], [2, 0, 2]);
  await allCameOut(gateway, ['fail 1', 'fail 2']);
  assert.equal(
    (await setAside(gateway)).map(({ component }) => component),
    ['other', 'other'],
  );

  await gateway.call('component-retry', { name: 'other' });
  await gateway.component('other', settled(4));
  assert.equal(
    (await setAside(gateway)).map(({ topic }) => topic),
    ['in/b', 'in/b'],
    'they fail under their own topic',
  );
  assert.is((await gateway.cli('component', 'discard', 'other')).stdout, '2 set aside were discarded\n');
  assert.equal(await setAside(gateway), []);
  assert.match((await gateway.cli('component', 'retry', 'c')).stderr, 'the config has no bolt "c"');
});

test('a tuple that crashes the bolt, at once or a moment later, is set aside, and those around it are not', async () => {
  const gateway = await startComponents(bolt('protobuf', 'retries = 1') + bolt('json', 'retries = 1', 'late'));
  gateway.send('b', [...numbers(50), 'crash', ...numbers(50, 50)]);
  gateway.send('late', ['100', 'crash-later', '101']);
  assert.equal((await gateway.component('b', settled(101))).dropped, { 'set-aside': 1 });
  await gateway.component('late', settled(3));
  await allCameOut(gateway, numbers(102));
  assert.equal((await setAside(gateway)).map(({ payload, reason }) => `${payload}: ${reason}`).sort(), [
    'crash-later: the bolt exited with code 7',
    'crash: the bolt exited with code 1',
  ]);
  assert.match(gateway.stderr, /component b: Traceback[^]*component b: ValueError: cannot take crash\n/);
});

test('garbage on stdout, or a false length, restarts that child alone, with a clear message', async () => {
  const faults = {
    text: ['json', 'debug 1\n', /it wrote "debug 1\\n" where a JSON object should start.*print to stderr/],
    syntax: ['json', '{oops}\nend\n', /it wrote "{oops}", which is not usable JSON/],
    print: ['protobuf', 'debug 1\n', /it wrote "debug 1\\n", which is not a length and a ShellMsgProto/],
    huge: ['protobuf', '\xff\xff\xff\xff\x07', /gives a length of 2147483647 bytes/],
    short: ['protobuf', '\x03\n\x06\n\x04sync', /has a field that runs past its end/],
    long: ['protobuf', '\x7f\n\x06\n\x04sync', /did not answer .* wrote 9 bytes of a message.*its length is false/],
  };
  const timeout = (name) => (name === 'long' ? 'timeout = "2s"' : '');
  const tables = Object.entries(faults).map(([name, [serializer]]) => bolt(serializer, timeout(name), name));
  const gateway = await startComponents(tables.join('') + bolt('json'));
  for (const [name, [, bytes]] of Object.entries(faults)) gateway.send(name, [`once write ${hex(bytes)}`]);
  for (const [name, [, , words]] of Object.entries(faults)) {
    const { delivered, restarts } = await gateway.component(name, settled(1));
    assert.equal([delivered, restarts], [1, 1], name);
    await gateway.printed(new RegExp(`component ${name}: .*${words.source}`));
  }
  assert.is((await gateway.component('b')).restarts, 0);
});

test('a bolt has at most max_pending tuples, and the rest wait in the journal through a crash of the gateway', async () => {
  const gateway = await startComponents(bolt('json', 'max_pending = 3'));
  for (const i of numbers(10)) await gateway.out.client.publishAsync('in/b', i < 3 ? `once hold ${i}` : i, { qos: 1 });
  await gateway.printed(/(holding[^]*){3}/);
  const { pending, emitted } = await gateway.component('b');
  assert.equal([pending, emitted], [10, 0]);
  await gateway.stop('SIGKILL');
  const restarted = await startComponents(bolt('json'), { folder: gateway.folder });
  assert.is((await restarted.component('b', settled(10))).emitted, 10);
});

test('a reload, or a clean stop, lets a bolt finish, and repeats nothing', async () => {
  const gateway = await startComponents(bolt('json'));
  gateway.send('b', ['slow 0.3', '1']);
  await gateway.printed(/being slow/);
  const reloaded = gateway.reload(bolt('protobuf') + LISTENERS);
  gateway.send('b', ['2', 'slow 0.4']);
  await reloaded;
  await gateway.printed(/(being slow[^]*){2}/);
  assert.is(await gateway.stop(), 0);
  const restarted = await startComponents(bolt('json'), { folder: gateway.folder });
  const { delivered, emitted } = await restarted.component('b', settled(4));
  assert.equal([delivered, emitted], [4, 0]);
});

test('a bolt that leaves the config keeps its backlog until it is forgotten', async () => {
  const gateway = await startComponents(bolt('json'));
  const table = '[[component]]\nname = "b"\ncommand = ["false"]\nsubscribe = "in/b"\n';
  await gateway.reload(table + LISTENERS);
  gateway.send('b', ['1', '2']);
  await gateway.component('b', ({ pending }) => pending === 2);
  assert.is((await gateway.cli('component', 'forget', 'b')).code, 1);
  await gateway.reload(LISTENERS);
  assert.match((await gateway.status()).warnings.join(), /component b is no longer in the config, and 2 messages wait/);
  await gateway.reload(table + LISTENERS);
  assert.is((await gateway.component('b')).pending, 2);
  await gateway.reload(LISTENERS);
  assert.match((await gateway.cli('component', 'forget', 'b')).stdout, 'with the 2 messages');
  await gateway.reload(table + LISTENERS);
  assert.is((await gateway.component('b')).pending, 0);
});

for (const signal of ['SIGTERM', 'SIGKILL']) {
  test(`a child that hangs, and its own child, do not outlive a gateway that gets ${signal}`, async () => {
    const gateway = await startComponents(bolt('json'));
    const { pid } = await gateway.component('b');
    gateway.send('b', ['hang']);
    const [, grandchild] = await gateway.printed(/hanging with (\d+)/);
    assert.ok(isAlive(pid) && isAlive(grandchild));
    await gateway.stop(signal);
    await waitFor('both to end', () => !isAlive(pid) && !isAlive(grandchild));
  });
}

test('a program that cannot start is tried again ever more slowly, and status says why', async () => {
  const gateway = await startGateway('[[component]]\nname = "b"\ncommand = ["./missing"]\nsubscribe = "a"\n');
  await gateway.printed(/again in 0.1 s[^]*again in 0.2 s[^]*again in 0.4 s/);
  const [{ state, error }] = (await gateway.status()).components;
  assert.is(state, 'restarting');
  assert.is(error, 'it cannot be started: there is no program "./missing", or no interpreter for it');
  assert.is(await gateway.stop(), 0);
});

test.run();
