import { symlinkSync } from 'node:fs';
import { parse } from 'smol-toml';
import * as assert from 'uvu/assert';
import { parseConfig } from '../../src/app/config/load.ts';
import { nameOf } from '../../src/devices/discovery/names.ts';
import { frames } from '../support/decoding.ts';
import { ferrule, listener, startGateway } from '../support/gateway.ts';
import { subscribe } from '../support/mqtt.ts';
import { run } from '../support/process.ts';
import { seeded } from '../support/random.ts';
import { cleanUp, tempFolder, test } from '../support/suite.ts';
import { CH340, CP2102, fakeSystem, FTDI } from '../support/usb.ts';

const discover = (system, more = '', folder = tempFolder()) =>
  startGateway(`discover = true\n${more}\n${listener()}`, { env: system.env, folder });

/** Resolves to the tty of each device, once `count` are online. */
async function places(gateway, count) {
  const online = ({ devices }) => devices.filter(({ state }) => state === 'online');
  const status = await gateway.statusWhere((status) => online(status).length === count);
  return Object.fromEntries(online(status).map(({ name, path }) => [name, path.split('/').at(-1)]));
}

/** Opening a port sets it up, so one that still has a pseudo-terminal's first settings has never been opened. */
async function isUntouched({ path }) {
  return /38400 baud[^]* echo /.test((await run('stty', ['-aF', path])).stdout);
}

function keepSending(port, next) {
  const timer = setInterval(() => void port.write(next()), 100);
  cleanUp(() => clearInterval(timer));
}

test('a device that is plugged in gives readings, and keeps its name on another tty and in another socket', async () => {
  const system = fakeSystem();
  const gateway = await discover(system);
  const seen = await subscribe(gateway.port(), 'dev/usb-a10kx3fz/up');
  for (const [n, socket] of ['1-1.2', '1-1.4'].entries()) {
    const port = system.plug(`ttyUSB${n}`, socket, FTDI);
    assert.equal(await places(gateway, 1), { 'usb-a10kx3fz': `ttyUSB${n}` });
    await port.write(`count=${n}\r\n`);
    assert.equal((await seen.first(n + 1))[n].json.data, { count: n });
    port.unplug();
    await places(gateway, 0);
  }
});

test('twins that swap tty numbers follow their sockets, also across a restart', async () => {
  const system = fakeSystem();
  const kinds = [CH340, CH340, CP2102, CP2102];
  const plugAll = (numbers) => numbers.map((n, i) => system.plug(`ttyUSB${n}`, `1-1.${i + 1}`, kinds[i]));
  const expected = (numbers) => Object.fromEntries(numbers.map((n, i) => [`usb-1-1-${i + 1}`, `ttyUSB${n}`]));
  const ports = plugAll([0, 1, 2, 3]);
  const gateway = await discover(system);
  assert.equal(await places(gateway, 4), expected([0, 1, 2, 3]));
  for (const port of ports) port.unplug();
  plugAll([1, 0, 3, 2]);
  await gateway.statusWhere(({ devices }) => devices.every(({ path }, i) => path?.endsWith(`USB${i ^ 1}`)));
  assert.equal(await places(gateway, 4), expected([1, 0, 3, 2]));
  await gateway.stop();
  assert.equal(await places(await discover(system, '', gateway.folder), 4), expected([1, 0, 3, 2]));
});

test('a name is stored, so it stays when a twin turns up', async () => {
  const system = fakeSystem();
  system.plug('ttyUSB1', '1-1.3', FTDI);
  const gateway = await discover(system);
  await places(gateway, 1);
  await gateway.stop();
  system.plug('ttyUSB0', '1-1.2', FTDI);
  const names = await places(await discover(system, '', gateway.folder), 2);
  assert.equal(names, { 'usb-1-1-2': 'ttyUSB0', 'usb-a10kx3fz': 'ttyUSB1' });
});

test('a serial number cannot put anything odd in a topic', () => {
  const usb = { vid: '1', pid: '2', serial: 'A4:CF/+#\n 12', port: '1-1', channel: 0 };
  assert.is(nameOf(usb, [usb], [], new Set()).name, 'usb-a4-cf-12');
});

test('modems, radio sticks, the console and ignored ports are never opened, and status says why', async () => {
  const system = fakeSystem();
  const refused = [
    [system.plug('ttyACM0', '1-1', { idVendor: '0658', idProduct: '0200' }), /Z-Wave/],
    [system.addUart('ttyAMA0'), /not a USB port/],
    [system.plug('ttyUSB0', '1-2', { idVendor: '2c7c', idProduct: '0125' }, 2), /modem/],
    [system.plug('ttyUSB1', '1-3', { ...CP2102, product: 'Sonoff Zigbee 3.0 USB Dongle Plus' }), /Zigbee/],
    [system.plug('ttyUSB2', '1-4', CH340), /console/],
    ...[3, 4, 5].map((n) => [system.plug(`ttyUSB${n}`, `2-${n}`, n === 4 ? FTDI : CH340), /ignore/]),
  ];
  system.write('sys/class/tty/console', { active: 'tty1 ttyUSB2' });
  system.write('dev/serial/by-id', {});
  symlinkSync('../../ttyUSB5', `${system.root}/dev/serial/by-id/printer`);
  system.plug('ttyACM1', '3-1', { idVendor: '1546', idProduct: '01a8', product: 'u-blox GNSS receiver' });
  const gateway = await discover(system, 'ignore = ["/dev/ttyUSB3", { vid = "0403" }, "/dev/serial/by-id/printer"]');
  assert.equal(await places(gateway, 1), { 'usb-3-1': 'ttyACM1' });
  const { ports } = await gateway.status();
  for (const [i, [port, reason]] of refused.entries()) {
    assert.equal([ports[i].path, await isUntouched(port)], [port.path, true]);
    assert.match(ports[i].reason, reason);
  }
});

test('a silent port and a port of random bytes get no format and no byte, and status says why', async () => {
  const [system, random] = [fakeSystem(), seeded(1)];
  const ports = [system.plug('ttyUSB0', '1-1', CH340), system.plug('ttyUSB1', '1-2', CH340)];
  const gateway = await discover(system, '[[device]]\nname = "noise"\nusb = { port = "1-2" }\nbaud = 9600');
  await places(gateway, 2);
  keepSending(ports[1], () => random.bytes(100));
  const { devices } = await gateway.statusWhere(({ devices }) => devices[0].problem.startsWith('not understood'));
  assert.match(devices[1].problem, /^silent/);
  for (const [i, { format, received }] of devices.entries()) {
    assert.equal([format, received, ports[i].received().length], ['auto', 0, 0]);
  }
});

test("listed ports are not adopted, the Pi's UART works when listed, and a reload hands a port over", async () => {
  const system = fakeSystem();
  system.addUart('ttyAMA0');
  system.write('sys/class/tty/console', { active: 'ttyAMA0' });
  symlinkSync('ttyAMA0', `${system.root}/dev/serial0`);
  for (const n of [0, 1]) system.plug(`ttyUSB${n}`, '1-1', FTDI, n);
  const uart = `discover = true\n[[device]]\nname = "uart"\npath = "${system.root}/dev/serial0"\n`;
  const gateway = await startGateway(uart, { env: system.env });
  assert.equal(await places(gateway, 3), { uart: 'serial0', 'usb-a10kx3fz': 'ttyUSB0', 'usb-a10kx3fz-ch1': 'ttyUSB1' });
  assert.match((await gateway.status()).warnings.join(), "also the kernel's console");

  await gateway.reload(`${uart}[[device]]\nname = "pump"\nusb = { serial = "a10kx3fz", channel = 1 }`);
  assert.equal(await places(gateway, 3), { uart: 'serial0', 'usb-a10kx3fz': 'ttyUSB0', pump: 'ttyUSB1' });
  await gateway.reload('[[device]]\nname = "pump"\nusb = { vid = "0403" }');
  const { devices } = await gateway.statusWhere(({ devices }) => devices[0].error);
  assert.equal([devices.length, /matches 2 ports/.test(devices[0].error)], [1, true]);
});

test('ferrule devices prints what it finds as a valid config, with a gateway or without', async () => {
  const system = fakeSystem();
  const gps = system.plug('ttyUSB0', '1-1.2', { ...FTDI, product: 'GPS\nname = "\x1b[2J' });
  const modem = system.plug('ttyUSB1', '1-1.3', { idVendor: '2c7c', idProduct: '0125' });
  await run('stty', ['-F', gps.path, 'raw', '-echo']);
  keepSending(gps, () => frames.nmea('YXMTW,17.5,C'));
  const alone = await ferrule(['devices', '--wait', '60', '--data', tempFolder()], { env: system.env });
  const gateway = await discover(system);
  await gateway.statusWhere(({ devices }) => devices[0].received > 0);
  const asked = await ferrule(['devices', '-c', gateway.configFile], { env: system.env });

  for (const { stdout } of [alone, asked]) {
    const [{ name, usb, baud, format }, ...others] = parseConfig(parse(stdout), {}).device;
    assert.equal([name, usb, baud, format, others], ['usb-a10kx3fz', { serial: 'A10KX3Fz' }, 115200, 'nmea', []]);
    assert.match(stdout, 'left alone: it is a cellular modem');
  }
  assert.match(alone.stdout, 'sends {"water_temp_c":17.5}');
  assert.equal([gps.received().length, await isUntouched(modem)], [0, true]);
});

test.run();
