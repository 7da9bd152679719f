import { readdirSync, readFileSync, readlinkSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { gatewayWithBoiler, startCommand } from '../support/dashboard.ts';
import { ferrule, startGateway } from '../support/gateway.ts';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { freePort } from '../support/network.ts';
import { tempFolder, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const isOnline = ({ devices }) => devices[0].state === 'online';

test('status says why nothing arrives', async () => {
  const upstream = `[[upstream]]\nurl = "mqtt://127.0.0.1:${await freePort()}"\n`;
  const { gateway, boiler } = await gatewayWithBoiler(upstream);
  await boiler.write('{"t":1}\n{"t":\n{"t":2}\n');
  await gateway.statusWhere(({ devices, upstreams }) => devices[0].received === 2 && upstreams[0].error);
  const { code, stdout } = await gateway.cli('status');
  assert.is(code, 0);
  assert.match(stdout, `boiler: online (${boiler.path}, 115200 baud, json)\n    readings 2, rejected 1\n`);
  assert.match(
    stdout,
    /cloud: \w+ \(mqtt:.*\n +! .*refused.*\n +delivered 0, waiting \d, oldest .*, backlog not draining/,
  );
  assert.match(stdout, /device boiler +[\w-]+ +1\n/);
  assert.match((await (await startGateway('')).cli('status')).stdout, 'None yet. Plug one in');
});

test('sub prints what is retained and what comes, and no text can drive the terminal', async () => {
  const { gateway } = await gatewayWithBoiler();
  await gateway.cli('pub', 'a/kept', 'old', '--retain');
  const [plain, json] = [[], ['--json']].map((more) => startCommand(gateway, 'sub', 'a/#', '--count', '3', ...more));
  await Promise.all([plain.printed(/old/), json.printed(/old/)]);
  const client = await mqttClient(gateway.port());
  for (const payload of ['é\x1b[2J\n', Buffer.from([0xff, 0]), 'too late']) client.publish('a/b', payload);
  assert.equal([await plain.ended, await json.ended], [0, 0]);
  assert.is(plain.stdout, 'a/kept old\na/b é\\u001b[2J\\u000a\na/b (base64) /wA=\n');
  assert.equal(json.stdout.trim().split('\n').map(JSON.parse), [
    { topic: 'a/kept', payload: 'old', retained: true },
    { topic: 'a/b', payload: 'é\x1b[2J\n', retained: false },
    { topic: 'a/b', payload: '/wA=', encoding: 'base64', retained: false },
  ]);
  const wrong = await gateway.cli('sub', 'a/#/b');
  assert.equal([wrong.code, /not the whole last level/.test(wrong.stderr)], [2, true]);
});

test('a sub that is not read holds nobody up, and says how much it missed', async () => {
  const { gateway } = await gatewayWithBoiler();
  const slow = startCommand(gateway, 'sub', 'flood');
  await slow.printed(/Waiting for messages/);
  slow.child.kill('SIGSTOP');
  const client = await mqttClient(gateway.port());
  for (let i = 0; i < 100; i++) await client.publishAsync('flood', 'x'.repeat(50_000), { qos: 1 });
  slow.child.kill('SIGCONT');
  const [, missed] = await slow.printed(/too slow: (\d+) messages left out/);
  await waitFor('the rest', () => slow.stdout.split('\n').length - 1 === 100 - Number(missed));
});

test('sub gets every retained message, however much they come to', async () => {
  const { gateway } = await gatewayWithBoiler();
  const client = await mqttClient(gateway.port());
  const keep = (_, i) => client.publishAsync(`kept/${i}`, 'x'.repeat(50_000), { qos: 1, retain: true });
  await Promise.all(Array.from({ length: 60 }, keep));
  const { stdout } = await gateway.cli('sub', 'kept/#', '--count', '60');
  assert.is(new Set(stdout.match(/^kept\/\d+/gm)).size, 60);
});

test('pub sends text, a negative number, hex and its input, and explains a refusal', async () => {
  const { gateway, boiler } = await gatewayWithBoiler();
  await boiler.write('{"t":1}\n');
  const heard = await subscribe(gateway.port(), 'a');
  await gateway.cli('pub', 'a', '-5.5');
  await gateway.cli('pub', 'a', '--hex', '0x68 69');
  await ferrule(['pub', 'a', '-', '--data', gateway.data], { input: 'two\nlines' });
  assert.equal(
    (await heard.first(3)).map(({ text }) => text),
    ['-5.5', 'hi', 'two\nlines'],
  );

  assert.equal(await gateway.cli('pub', 'dev/boiler/down', 'on'), { code: 0, stdout: '', stderr: '' });
  await waitFor('the command', () => boiler.received().toString() === 'on\n');
  assert.match((await gateway.cli('pub', 'dev/bioler/down', 'on')).stderr, 'no device "bioler"');
  const forged = await gateway.cli('pub', 'dev/boiler/up', '1');
  assert.equal([forged.code, /Only a device/.test(forged.stderr)], [1, true]);
  assert.is((await gateway.cli('pub', 'a', '--hex', '123')).code, 2);
});

test('tap shows and saves the bytes without disturbing the port, and decode reads them again', async () => {
  const { gateway, boiler } = await gatewayWithBoiler();
  const file = join(gateway.folder, 'boiler.bin');
  const [text, hex] = [['--save', file], ['--hex']].map((more) => startCommand(gateway, 'tap', 'boiler', ...more));
  await Promise.all([text.printed(/boiler is online/), hex.printed(/boiler is online/)]);
  const sent = Buffer.from('{"n":12345678901234567890}\r\n{\xff\x1b\n{"t":2}\n', 'latin1');
  await boiler.write(sent);
  await gateway.statusWhere(({ devices }) => devices[0].received === 2);
  await gateway.cli('pub', 'dev/boiler/down', 'on');
  await Promise.all([text.printed(/> on/), hex.printed(/> 6f 6e 0a/)]);
  assert.is(await text.stop('SIGINT'), 0);
  assert.is(text.stdout, '< {"n":12345678901234567890}\\r\\n\n< {\\xff\\x1b\\n\n< {"t":2}\\n\n> on\\n\n');
  assert.match(hex.stdout, '< 7b 22 6e 22 3a 31 32 33 34 35 36 37 38 39 30 31\n< 32');
  assert.equal(readFileSync(file), sent);
  assert.match((await gateway.cli('tap', 'boiler', '--save', file)).stderr, 'a file of that name is in the way');
  assert.match((await gateway.cli('tap', 'kettle')).stderr, 'no serial device "kettle". There are: boiler.');

  for (const how of [
    ['--format', 'json'],
    ['--device', 'boiler'],
  ]) {
    const { code, stdout, stderr } = await gateway.cli('decode', file, ...how);
    assert.equal([code, stdout], [0, '{"data":{"n":12345678901234567890}}\n{"data":{"t":2}}\n']);
    assert.match(stderr, /2 readings as json\. Rejected: 1 /);
  }
});

test('decode explains a missing file, a wrong format and a recording with no readings', async () => {
  const file = join(tempFolder(), 'empty.bin');
  assert.match((await ferrule(['decode', file])).stderr, `cannot read ${file}: no such file`);
  writeFileSync(file, '');
  assert.is((await ferrule(['decode', file])).code, 1);
  const wrong = await ferrule(['decode', file, '--format', 'morse']);
  assert.equal([wrong.code, /"morse", but must be one of/.test(wrong.stderr)], [2, true]);
});

test('release closes the port, and the gateway takes it back even if the command is killed', async () => {
  const { gateway, boiler } = await gatewayWithBoiler();
  const holdsPort = () =>
    readdirSync(`/proc/${gateway.pid}/fd`).some((fd) => {
      try {
        return readlinkSync(`/proc/${gateway.pid}/fd/${fd}`) === realpathSync(boiler.path);
      } catch {
        return false; // It was closed just now.
      }
    });
  assert.ok(holdsPort());
  const release = startCommand(gateway, 'release', 'boiler');
  await release.printed(/is free/);
  assert.not.ok(holdsPort());
  assert.match((await gateway.status()).devices[0].error, 'released');
  assert.match((await gateway.cli('release', 'boiler')).stderr, 'released already');
  await release.stop('SIGKILL');
  await gateway.statusWhere(isOnline);

  const flash = startCommand(
    gateway,
    'release',
    'boiler',
    '--',
    'sh',
    '-c',
    'flock -n "$FERRULE_PORT" echo locked; exit 7',
  );
  assert.equal([await flash.ended, flash.stdout], [7, 'locked\n']);
  await gateway.statusWhere(isOnline);
  await boiler.write('{"t":1}\n');
  await gateway.statusWhere(({ devices }) => devices[0].received === 1);
});

test.run();
