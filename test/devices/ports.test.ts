// Needs: libmodbus-dev
import { existsSync, mkdirSync, readdirSync, readlinkSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { explainOpenFailure } from '../../src/devices/port/open-failure.ts';
import { frames, latin1, withEvenParity } from '../support/decoding.ts';
import { listener, startGateway } from '../support/gateway.ts';
import { subscribe } from '../support/mqtt.ts';
import { run, start } from '../support/process.ts';
import { plugIn } from '../support/serial.ts';
import { cleanUp, tempFolder, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const device = (name, { path }, more = '') => `[[device]]\nname = "${name}"\npath = "${path}"\n${more}\n`;
const online = (gateway) => gateway.statusWhere(({ devices }) => devices.every(({ state }) => state === 'online'));
const dataOf = (messages) => messages.map(({ json }) => json.data);

async function compile(name, ...flags) {
  const program = join(tempFolder(), name);
  const { code, stderr } = await run('gcc', ['-o', program, `test/devices/${name}.c`, ...flags]);
  assert.is(code, 0, stderr);
  return program;
}

/** A gateway whose ports are open, and what it publishes on `filter`. */
async function watch(config, filter = 'dev/+/up/#', options = {}) {
  const gateway = await startGateway(config + listener(), options);
  const seen = await subscribe(gateway.port(), filter);
  await online(gateway);
  return [gateway, seen];
}

test('each usual baud rate is found, with nothing written and no garbage published, and is remembered', async () => {
  const program = await compile('baud-device');
  const rates = [4800, 9600, 19200, 38400, 57600, 115200, 230400, 460800, 921600];
  const ports = rates.map(() => plugIn());
  const config = rates.map((baud, i) => device(baud, ports[i])).join('');
  const [gateway, seen] = await watch(config);
  const devices = ports.map(({ fd }, i) => start(program, [rates[i]], { stdio: ['ignore', 'ignore', 'ignore', fd] }));
  const status = await gateway.statusWhere(({ devices }) => devices.every(({ received }) => received > 0));
  assert.equal(
    status.devices.map(({ baud, format }) => [baud, format]),
    rates.map((baud) => [baud, 'keyvalue']),
  );
  await seen.find(({ topic }) => topic.includes('921600'));
  for (const { topic, json } of seen.messages)
    assert.equal(json.data, { baud: Number(topic.split('/')[1]), temp: 21.5 });
  for (const port of ports) assert.is(port.received().length, 0);

  await Promise.all([...devices, gateway].map((running) => running.stop()));
  await online(await startGateway(config, { folder: gateway.folder }));
  assert.match((await run('stty', ['-F', ports[0].path])).stdout, 'speed 4800 baud');
});

test('a reload that changes only thinning keeps the port open, and with it half a line', async () => {
  const port = plugIn();
  const config = (more) => device('d', port, `baud = 9600\nformat = "json"\n${more}`);
  const [gateway, seen] = await watch(config(''), 'dev/d/#');
  await port.write('{"n":1}\n{"n"');
  await gateway.statusWhere(({ devices }) => devices[0].received === 1);
  assert.match(await gateway.reload(config('on_change = true') + listener()), 'reloaded the config');
  await port.write(':2}\n{"n":2}\n{"n":3}\n');
  await seen.find(({ json }) => json.data?.n === 3);
  const readings = seen.messages.filter(({ topic }) => topic === 'dev/d/up');
  assert.equal(dataOf(readings), [{ n: 1 }, { n: 2 }, { n: 3 }]);
  assert.not(seen.messages.some(({ json }) => json.state === 'offline'));
  assert.is((await gateway.status()).devices[0].thinned, 1);
});

test('a device that changes its rate is found again', async () => {
  const [program, port] = [await compile('baud-device'), plugIn()];
  const [, seen] = await watch(device('d', port));
  for (const baud of [115200, 9600]) {
    const running = start(program, [baud], { stdio: ['ignore', 'ignore', 'ignore', port.fd] });
    await seen.find(({ json }) => json.data.baud === baud);
    await running.stop();
  }
});

test('with no addon, the rate is found through stty', async () => {
  const [program, port, folder] = [await compile('baud-device'), plugIn(), tempFolder()];
  mkdirSync(join(folder, 'data'));
  writeFileSync(join(folder, 'data/addons'), 'in the way');
  const [gateway, seen] = await watch(device('d', port), 'dev/d/up', { folder, env: { TMPDIR: join(folder, 'none') } });
  start(program, ['9600'], { stdio: ['ignore', 'ignore', 'ignore', port.fd] });
  assert.equal(dataOf(await seen.first(1)), [{ baud: 9600, temp: 21.5 }]);
  assert.match(gateway.stderr, 'with stty instead');
});

test('32 ports run at once, each finding its own format', async () => {
  const kinds = [
    ['json', (n) => `{"n":${n}}\n`, ({ n }) => n],
    ['keyvalue', (n) => withEvenParity(`count=${n}\r\n`), ({ count }) => count],
    ['nmea', (n) => frames.nmea(`SDDPT,${n},0`), ({ depth_m }) => depth_m],
    ['sds011', (n) => frames.sds011(10 * n, 0), ({ pm25 }) => pm25],
  ];
  const ports = Array.from({ length: 32 }, () => plugIn());
  const counts = [...Array(50).keys()];
  const [gateway, seen] = await watch(ports.map((port, i) => device(`d${i}`, port)).join(''));
  for (const n of counts) await Promise.all(ports.map((port, i) => port.write(kinds[i % 4][1](n))));
  const messages = await seen.first(32 * counts.length);
  for (const [i, { name, format }] of (await gateway.status()).devices.entries()) {
    const own = dataOf(messages.filter(({ topic }) => topic.split('/')[1] === name));
    assert.equal([format, own.map(kinds[i % 4][2])], [kinds[i % 4][0], counts]);
  }
});

for (const [ring, env] of Object.entries({ native: {}, typescript: { FERRULE_NATIVE: '0' } })) {
  test(`${ring}: a port that opens in mid-line gives no piece of it, and a whole first line is kept`, async () => {
    const [cut, whole, streaming] = [plugIn(), plugIn(), plugIn()];
    for (const { path } of [cut, whole, streaming]) await run('stty', ['-F', path, 'raw', '-echo']);
    await cut.write('mp=21.5,rh=40\n');
    await whole.write('{"t":21.5}\n');
    const stream = 'temp=1234.5,rh=678.9\n'.repeat(8);
    let at = 0;
    const timer = setInterval(
      () => void streaming.write(stream.slice(at % stream.length, (at % stream.length) + 8)).then(() => (at += 8)),
      1,
    );
    cleanUp(() => clearInterval(timer));
    const config = Object.entries({ cut, whole, streaming }).map(([name, port]) => device(name, port));
    const gateway = await startGateway(config.join(''), { env });
    await online(gateway);
    await cut.write('temp=22,rh=41\n');
    const { devices } = await gateway.statusWhere(({ devices }) => devices.every(({ received }) => received > 0));
    assert.equal([devices[0].received, devices[0].rejected, devices[1].received], [1, { partial: 1 }, 1]);
    clearInterval(timer);
    await gateway.stop();
    const { stdout } = await run('grep', ['-rhaoE', '\\{"(t|[a-z]*mp|p|rh|h)"[^}]*\\}', join(gateway.data, 'journal')]);
    const stored = [...new Set(stdout.trim().split('\n'))].sort();
    assert.equal(stored, ['{"t":21.5}', '{"temp":1234.5,"rh":678.9}', '{"temp":22,"rh":41}']);
  });

  test(`${ring}: an unplug in mid-line joins nothing, and closes the port`, async () => {
    const first = plugIn();
    const [gateway, seen] = await watch(device('d', first), 'dev/d/+', { env });
    const pty = realpathSync(first.path);
    await first.write('temp=20\ntemp=2');
    await seen.find(({ topic }) => topic.endsWith('/up'));
    first.unplug();
    await seen.find(({ json }) => json.state === 'offline');
    const targets = () =>
      readdirSync(`/proc/${gateway.pid}/fd`).map((fd) => readlinkSync(`/proc/${gateway.pid}/fd/${fd}`));
    await waitFor('the close', async () =>
      (
        await Promise.resolve()
          .then(targets)
          .catch(() => [pty])
      ).every((target) => !target.startsWith(pty)),
    );

    const second = plugIn(first.path);
    await online(gateway);
    await second.write('1.5\ntemp=22\n');
    await seen.find(({ json }) => json.data?.temp === 22);
    const events = seen.messages.map(({ json }) => json.state ?? json.data);
    assert.equal(events, ['online', { temp: 20 }, 'offline', 'online', 1.5, { temp: 22 }]);
  });
}

test('a port in cooked mode is made raw, and seven-bit data loses its parity bit', async () => {
  const [raw, seven] = [plugIn(), plugIn()];
  const config =
    device('raw', raw, 'baud = 9600\nformat = "raw"\nlength = 4') +
    device('seven', seven, 'baud = 9600\ndata_bits = 7\nparity = "even"');
  const [, seen] = await watch(config);
  await raw.write(latin1('\x03\x0d\x11\x13'));
  const [{ json }] = await seen.first(1);
  assert.equal([json.encoding, json.data, raw.received().length], ['base64', 'Aw0REw==', 0]);
  await seven.write(withEvenParity('temp=21.5\r\n'));
  assert.equal(dataOf(await seen.first(2))[1], { temp: 21.5 });
});

test('with 8 data bits and parity, a damaged byte rejects its frame, and 0xff and NUL stay data', async () => {
  const [text, raw] = [plugIn(), plugIn()];
  const line = 'baud = 9600\nparity = "even"\n';
  const [gateway, seen] = await watch(
    device('text', text, line) + device('raw', raw, `${line}format = "raw"\nlength = 4`),
  );
  await raw.write(latin1('\xff\0\xff\xff'));
  await seen.first(1);
  // A pseudo-terminal has no parity errors. With the kernel's marks turned off, the test can write its own.
  assert.is((await run('stty', ['-F', text.path, '-parmrk'])).code, 0);
  await text.write(latin1('20.5\n20.6\n\xff\x0021.5\n\x0022.5\n'));
  assert.equal(dataOf(await seen.first(4)), ['/wD//w==', 20.5, 20.6, 22.5]);
  await gateway.statusWhere(({ devices }) => devices[0].rejected.parity === 1);
});

test('units reach the status before their reading, and chatter reaches the log', async () => {
  const port = plugIn();
  const [, seen] = await watch(device('d', port), 'dev/d/+');
  await port.write('load:0x3fff0030,len:6644\r\nHumidity: 45.00%\r\n');
  const [, log, status, up] = await seen.first(4);
  assert.equal([log.topic, log.text], ['dev/d/log', 'load:0x3fff0030,len:6644']);
  assert.equal([status.json.units, up.json.data], [{ Humidity: '%' }, { Humidity: 45 }]);
});

test('a device that speaks only when asked is asked', async () => {
  const port = plugIn();
  const [, seen] = await watch(
    device('d', port, 'baud = 9600\nrequest = "READ?"\nevery = "100ms"\nline_ending = "\\r"'),
  );
  await waitFor('two requests', () => port.received().toString().startsWith('READ?\rREAD?\r'));
  await port.write('+4.876E+00\r\n');
  assert.equal(dataOf(await seen.first(1)), [4.876]);
});

test('a forward board that stays silent after a restart still gets its commands', async () => {
  const port = plugIn();
  const config = device('d', port, 'boot_delay = "50ms"');
  const [gateway, seen] = await watch(config);
  await port.write(Buffer.from('07010474656d70010101080432312e3527d900', 'hex'));
  assert.equal(dataOf(await seen.first(1)), [21.5]);
  await gateway.stop();
  const [, { client }] = await watch(config, 'dev/d/result', { folder: gateway.folder });
  await client.publishAsync('dev/d/down', 'OPEN', { qos: 1 });
  await waitFor('a frame', () => /OPEN[^]*\0$/.test(port.received().toString('latin1')));
});

test('readings are thinned, and those left out are counted', async () => {
  const rules = { slow: 'min_interval = "1h"', changed: 'on_change = true', band: 'deadband = { t = 0.5 }' };
  const ports = Object.keys(rules).map(() => plugIn());
  const [gateway, seen] = await watch(
    Object.entries(rules)
      .map(([name, rule], i) => device(name, ports[i], rule))
      .join(''),
  );
  for (const port of ports) await port.write('t=20.1 n=1\nt=20.1 n=1\nt=20.4 n=1\nt=20.6 n=1\nt=20.6 n=2\n');
  const { devices } = await gateway.statusWhere(({ devices }) => devices.every((d) => d.received + d.thinned === 5));
  assert.equal(
    devices.map(({ thinned }) => thinned),
    [4, 1, 2],
  );
  const band = dataOf((await seen.first(8)).filter(({ topic }) => topic.includes('band')));
  assert.equal(
    band.map(({ t }) => t),
    [20.1, 20.6, 20.6],
  );
});

test('a reload that changes only the thinning and the order of keys leaves the port open', async () => {
  const port = plugIn();
  const [gateway] = await watch(device('d', port, 'baud = 9600\nlayout = "v2"\nsentences = ["RMC"]'));
  await port.write('{"t":1}\n');
  await gateway.statusWhere(({ devices }) => devices[0].received === 1);
  await gateway.reload(
    device('d', port, 'baud = 9600\nsentences = ["RMC"]\nlayout = "v2"\non_change = true') + listener(),
  );
  await port.write('{"t":2}\n{"t":2}\n');
  const { devices } = await gateway.statusWhere(({ devices }) => devices[0].thinned === 1);
  assert.is(devices[0].received, 2);
});

test('a locked port is left alone, its holder is named, and it is opened once it is free', async () => {
  const [flocked, filed, root] = [plugIn(), plugIn(), tempFolder()];
  const locker = start('flock', ['--no-fork', flocked.path, 'sh', '-c', 'echo locked; exec cat']);
  await locker.printed(/locked/);
  mkdirSync(`${root}/run/lock`, { recursive: true });
  writeFileSync(`${root}/run/lock/LCK..${realpathSync(filed.path).split('/').at(-1)}`, `      ${locker.pid}\n`);
  const gateway = await startGateway(device('a', flocked) + device('b', filed), { env: { FERRULE_SYSROOT: root } });
  const { devices } = await gateway.statusWhere(({ devices }) => devices.every(({ error }) => error));
  for (const { error } of devices)
    assert.match(error, new RegExp(`locked by \\w+ \\(pid ${locker.pid}\\). Close that program`));
  assert.match((await run('stty', ['-aF', filed.path])).stdout, /38400 baud[^]* echo /);
  await locker.stop();
  await online(gateway);
});

test("a port's lock is found in a list of locks that takes several reads", async () => {
  const sensor = plugIn();
  // The kernel lists each core's newest locks first.
  const lockMore = 'for n in $(seq 200); do exec {fd}>"$0/$n"; flock $fd; done; echo locked; exec cat';
  const locker = start('taskset', ['1', 'flock', '--no-fork', sensor.path, 'bash', '-c', lockMore, tempFolder()]);
  await locker.printed(/locked/);
  const gateway = await startGateway(device('a', sensor));
  const { devices } = await gateway.statusWhere(({ devices }) => devices[0].error);
  assert.match(devices[0].error, `(pid ${locker.pid})`);
  assert.match((await run('stty', ['-aF', sensor.path])).stdout, /38400 baud[^]* echo /);
});

test('a port that is busy names the program that has it open, and the fix', async () => {
  const [port, program] = [plugIn(), join(tempFolder(), 'ModemManager')];
  symlinkSync('/bin/sh', program);
  await start(program, ['-c', 'exec 3<"$0"; echo open; read line', port.path]).printed(/open/);
  const busy = Object.assign(new Error('busy'), { code: 'EBUSY' });
  assert.match(explainOpenFailure(port.path, busy), /held by ModemManager \(pid \d+\).*ID_MM_DEVICE_IGNORE/);
});

test('Modbus reads and writes work against libmodbus', async () => {
  const [ours, theirs] = ['a', 'b'].map((name) => join(tempFolder(), name));
  start('socat', [`pty,raw,echo=0,link=${ours}`, `pty,raw,echo=0,link=${theirs}`]);
  const program = await compile('modbus-server', '-lmodbus');
  await waitFor('socat', () => existsSync(theirs));
  const server = start(program, [theirs]);
  await server.printed(/ready/);
  const polls = `baud = 9600\nformat = "modbus"\ntimeout = "10s"
    [[device.poll]]
    name = "main"
    unit = 7
    every = "1h"
    registers = [
      { name = "volts", table = "input", address = 0, type = "float32", units = "V" },
      { name = "door", table = "discrete", address = 9 },
      { name = "pump", table = "coil", address = 0, writable = true },
      { name = "fan", table = "coil", address = 1, writable = true },
      { name = "setpoint", address = 0, type = "int16", scale = 0.1, writable = true },
      { name = "limit", address = 1, type = "float32", order = "CDAB", writable = true },
      { name = "absent", address = 100, writable = true },
    ]`;
  const [gateway, seen] = await watch(device('plc', { path: ours }, polls), 'dev/plc/up/main');
  const results = await subscribe(gateway.port(), 'dev/plc/result');
  const writes = [{ pump: true }, { pump: false, fan: true }, { setpoint: -21.5 }, { limit: 230.1 }, { absent: 1 }];
  for (const write of writes) await seen.client.publishAsync('dev/plc/down/main', JSON.stringify(write), { qos: 1 });
  const outcomes = (await results.first(5)).map(({ json }) => json);
  assert.equal(
    outcomes.map(({ status }) => status),
    ['confirmed', 'confirmed', 'confirmed', 'confirmed', 'refused'],
  );
  assert.match(outcomes[4].reason, 'illegal data address');

  const { json } = await seen.find((message) => message.json.data.limit === 230.1);
  assert.equal(json.data, {
    volts: 230.1,
    door: true,
    pump: false,
    fan: true,
    setpoint: -21.5,
    limit: 230.1,
    absent: null,
  });
  await server.printed(/function 16: ff29 199a 4366/);
  for (const code of [1, 2, 3, 4, 5, 6, 15]) assert.match(server.stdout, `function ${code}:`);
});

test.run();
