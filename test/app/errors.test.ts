import { chmodSync, copyFileSync, mkdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { FERRULE, ferrule, listener, startGateway } from '../support/gateway.ts';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { connectTo } from '../support/network.ts';
import { run } from '../support/process.ts';
import { plugIn } from '../support/serial.ts';
import { tempFolder, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

function configFile(text, folder = tempFolder()) {
  const path = join(folder, 'ferrule.toml');
  writeFileSync(path, `data_dir = "data"\ndiscover = false\n${text}`);
  return path;
}

test('a bad line is named and counted, and its neighbours arrive', async () => {
  const sensor = plugIn();
  const device = `[[device]]\nname = "boiler"\npath = "${sensor.path}"\nbaud = 9600\nformat = "json"\n`;
  const gateway = await startGateway(device + listener());
  await gateway.statusWhere(({ devices }) => devices[0].state === 'online');
  const readings = await subscribe(gateway.port(), 'dev/boiler/up');
  await sensor.write('{"n":1}\n{"n":2,,}\n{"n":3}\n');
  assert.equal(
    (await readings.first(2)).map(({ json }) => json.data.n),
    [1, 3],
  );
  await gateway.printed(/boiler: .*JSON.*2,,/);
  assert.equal(Object.values((await gateway.status()).devices[0].rejected), [1]);
});

test('a malformed packet is named, and ends only its own connection', async () => {
  const gateway = await startGateway(listener());
  const others = await subscribe(gateway.port(), 'news');
  const peer = await connectTo(gateway.port());
  peer.write(Buffer.from([0x10, 0xff, 0xff, 0xff, 0xff, 0x01]));
  await peer.closed();
  await gateway.printed(/127\.0\.0\.1.*length/);
  await (await mqttClient(gateway.port())).publishAsync('news', 'still here');
  assert.is((await others.first(1))[0].text, 'still here');
});

test('a taken port is named, with the way out', async () => {
  const port = (await startGateway(listener())).port();
  const { code, stderr } = await ferrule(['run', '-c', configFile(`[[listener]]\nbind = "127.0.0.1:${port}"`)]);
  assert.is(code, 1);
  assert.match(stderr, new RegExp(`cannot listen for mqtt on 127.0.0.1:${port}: .*in use.*listener.bind`));
});

test('a data folder that cannot be written is named', async () => {
  const folder = tempFolder();
  const file = join(folder, 'ferrule.cjs');
  copyFileSync(FERRULE, file);
  chmodSync(folder, 0o755);
  mkdirSync(join(folder, 'data'), 0o555);
  const nobody = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  const { code, stderr } = await run(
    process.execPath,
    [file, 'run', '-c', configFile('listener = []', folder)],
    nobody,
  );
  assert.is(code, 1);
  assert.match(stderr, new RegExp(`${folder}/data.*permission denied`));
});

test('a second gateway on the same data folder is refused, and the first goes on', async () => {
  const gateway = await startGateway('');
  const { code, stderr } = await gateway.cli('run');
  assert.is(code, 1);
  assert.match(stderr, /another .*data/);
  assert.is((await gateway.status()).pid, gateway.pid);
});

test('check and run exit with 2 on a bad config, and name the file, the key and the fix', async () => {
  const path = configFile('[[device]]\nname = "boiler"\npath = "tty"\nbuad = 9600');
  for (const command of ['check', 'run']) {
    const { code, stderr } = await ferrule([command, '-c', path]);
    assert.is(code, 2);
    assert.match(stderr, new RegExp(`${path}: device "boiler": buad .*baud`));
  }
  assert.is((await ferrule(['check', '-c', configFile('')])).code, 0);
});

test('status exits with 1 when nothing runs', async () => {
  const { code, stderr } = await ferrule(['status', '--data', tempFolder()]);
  assert.equal([code, /not running/.test(stderr)], [1, true]);
});

test('the command line has help and a version, and guesses at a typo', async () => {
  assert.match((await ferrule(['--version'])).stdout, /^ferrule \d+\.\d+\.\d+\n$/);
  assert.match((await ferrule(['--help'])).stdout, /ferrule run .*--serial[^]*ferrule check[^]*ferrule status/);
  const typos = [await ferrule(['stauts']), await ferrule(['run', '--serail', 'x'])];
  assert.equal(
    typos.map(({ code }) => code),
    [2, 2],
  );
  assert.match(typos[0].stderr, 'Did you mean "status"');
  assert.match(typos[1].stderr, 'Did you mean --serial');
});

test('a control socket that cannot be made is reported, and made once it can be', async () => {
  const folder = tempFolder();
  mkdirSync(join(folder, 'data/control.sock'), { recursive: true });
  const gateway = await startGateway('', { folder });
  assert.match(gateway.stderr, /cannot make the control socket in /);
  rmdirSync(join(folder, 'data/control.sock'));
  assert.is((await waitFor('the control socket', () => gateway.status().catch(() => {}))).id, 'test');
});

test.run();
