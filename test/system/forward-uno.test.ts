// Needs: gcc-avr avr-libc arduino-core-avr libsimavr-dev libelf-dev
// Real Uno firmware, built with the Arduino core and run instruction by instruction in simavr.
import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import * as assert from 'uvu/assert';
import { noisy } from '../support/forward.ts';
import { listener, startGateway } from '../support/gateway.ts';
import { startMosquitto } from '../support/mosquitto.ts';
import { subscribe } from '../support/mqtt.ts';
import { seeded } from '../support/random.ts';
import { plugIn } from '../support/serial.ts';
import { cleanUp, tempFolder, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const ARDUINO = '/usr/share/arduino/hardware/arduino/avr';
const CORE = `${ARDUINO}/cores/arduino`;
const LIBRARY = resolve('native/device/src');
const BUILD = resolve('.cache/uno');
const UNO = ['-mmcu=atmega328p', '-Os', '-ffunction-sections', '-fdata-sections', `-I${LIBRARY}`];
const SKETCH = [
  ...UNO,
  '-DF_CPU=16000000L',
  '-DARDUINO=10807',
  '-DDECIMAL_DIG=9',
  ...[CORE, `${ARDUINO}/variants/standard`, `${ARDUINO}/libraries/EEPROM/src`].map((folder) => `-I${folder}`),
];
const CPP = ['-std=gnu++11', '-fno-exceptions', '-fno-threadsafe-statics'];

const tool = (program, args, cwd = BUILD) => execFileSync(program, args, { cwd, encoding: 'utf8' });
const inCore = (pattern) => readdirSync(CORE).flatMap((file) => (pattern.test(file) ? `${CORE}/${file}` : []));

test.before(() => {
  mkdirSync(BUILD, { recursive: true });
  tool('gcc', ['-O2', resolve('test/forward/board/uno.c'), '-o', 'uno', '-lsimavr', '-lelf']);
  tool('avr-gcc', [
    ...SKETCH,
    '-c',
    `${LIBRARY}/ferrule_device.c`,
    ...inCore(/^(hooks|wiring(_digital|_analog)?)\.c$/),
  ]);
  tool('avr-g++', [...SKETCH, ...CPP, '-c', ...inCore(/^(main|abi|Print|HardwareSerial0?)\.cpp$/)]);
});

/** Runs a sketch on a board that is wired to a pseudo-terminal, through `outward` and `inward`. */
function startUno(sketch, { outward = (bytes) => bytes, inward = (bytes) => bytes } = {}) {
  const firmware = join(BUILD, `${basename(sketch)}.elf`);
  const objects = readdirSync(BUILD).filter((file) => file.endsWith('.o'));
  tool('avr-g++', [...SKETCH, ...CPP, '-Wl,--gc-sections', ...objects, '-x', 'c++', resolve(sketch), '-o', firmware]);
  const device = plugIn();
  const child = spawn(join(BUILD, 'uno'), [firmware]);
  let [log, heard, writing] = ['', 0, Promise.resolve()];
  child.stdin.on('error', () => {});
  child.stderr.on('data', (text) => (log += text));
  child.stdout.on('data', (bytes) => (writing = writing.then(() => device.write(outward(bytes)))));
  const wire = setInterval(() => {
    const bytes = device.received().subarray(heard);
    heard += bytes.length;
    if (bytes.length > 0) child.stdin.write(inward(bytes));
  }, 2);
  cleanUp(() => (clearInterval(wire), child.kill('SIGKILL')));
  /** Each level that pin 13 has changed to, from low. */
  const levels = () =>
    [...log.matchAll(/pin 13: (\d)/g)]
      .map(([, level]) => level)
      .join('')
      .replace(/^0+/, '')
      .replace(/(.)\1+/g, '$1');
  return { levels, table: (name, more = '') => `[[device]]\nname = "${name}"\npath = "${device.path}"\n${more}\n` };
}

test('the C library takes under 3 KB of flash and 200 bytes of RAM on an Uno, besides its buffers', () => {
  const folder = tempFolder();
  writeFileSync(
    join(folder, 'state.c'),
    '#include "ferrule_device.h"\nferrule_t device = {{0}};\nint main(void) { return 0; }',
  );
  tool('avr-gcc', [...UNO, '-std=c99', '-fstack-usage', '-c', 'state.c', `${LIBRARY}/ferrule_device.c`], folder);
  // All of it, with what it draws from the C library, less an empty program.
  const sizeOf = (...objects) => {
    tool('avr-gcc', [...UNO, ...objects, '-o', 'linked'], folder);
    const [text, data, bss] = tool('avr-size', ['linked'], folder)
      .match(/\b\d+\b/g)
      .map(Number);
    return { flash: text + data, ram: data + bss };
  };
  const [whole, empty] = [sizeOf('state.o', 'ferrule_device.o'), sizeOf('state.o')];
  // The deepest chain of calls is a command's confirm. A function that is not listed has been inlined.
  const frames = readFileSync(join(folder, 'ferrule_device.su'), 'utf8');
  const chain = /:(ferrule_receive|receive_\w+|on_frame|on_publish|send|write_stuffed|write_byte)\t(\d+)/g;
  const stack = [...frames.matchAll(chain)].reduce((sum, [, , bytes]) => sum + Number(bytes), 0);
  const figures = { flash: whole.flash - empty.flash, state: whole.ram, stack };
  writeFileSync(join(BUILD, 'size.json'), JSON.stringify(figures));
  assert.ok(
    figures.flash > 1000 && figures.flash <= 3072 && stack > 0 && figures.state + stack <= 200,
    JSON.stringify(figures),
  );
});

test('2,000 readings cross a noisy line and five kills to the cloud under one seq each, and a command flips a pin', async () => {
  const cloud = await startMosquitto();
  const inCloud = await subscribe(cloud.port, ['ferrule/test/dev/counter/up', 'ferrule/test/dev/counter/result']);
  const [outward, inward] = [noisy(seeded(1), 500), noisy(seeded(2), 500)];
  const uno = startUno('test/forward/board/Counter.ino', { outward, inward });
  const config = `${uno.table('counter', 'baud = 115200\nformat = "forward"')}[[upstream]]\nname = "cloud"\nurl = "${cloud.url}"`;
  const keysOf = new Map();
  inCloud.client.on('message', (topic, payload) => {
    const { data, series, seq } = JSON.parse(payload);
    if (topic.endsWith('/up')) keysOf.set(data.n, new Set(keysOf.get(data.n)).add(`${series} ${seq}`));
  });
  const untilCloudHas = (count) =>
    waitFor(
      () => `${count} readings, not ${keysOf.size}`,
      () => keysOf.size >= count,
    );

  let gateway = await startGateway(config);
  for (const count of [100, 450, 800, 1150, 1500]) {
    await untilCloudHas(count);
    await gateway.stop('SIGKILL');
    assert.ok(keysOf.size < 2000);
    gateway = await startGateway(config, { folder: gateway.folder });
  }
  await untilCloudHas(2000);
  assert.is(uno.levels(), '');
  for (let i = 0; i < 3; i++) await inCloud.client.publishAsync('ferrule/test/dev/counter/down', 'FLIP', { qos: 1 });
  const results = () =>
    inCloud.messages.filter(({ topic }) => topic.endsWith('/result')).map(({ json }) => json.status);
  await waitFor('the results', () => results().length === 3);
  await gateway.statusWhere(({ upstreams }) => upstreams[0].pending === 0);

  assert.equal([results(), uno.levels()], [['confirmed', 'confirmed', 'confirmed'], '101']);
  assert.equal(
    [...keysOf.keys()].sort((a, b) => a - b),
    [...Array(2000).keys()],
  );
  const keys = [...keysOf.values()].flatMap((own) => [...own]);
  assert.equal([keys.length, new Set(keys).size], [2000, 2000]);
  assert.ok(outward.changed > 70 && inward.changed > 10);
});

test('the examples work as their comments say, with the format left to detection', async () => {
  const lamp = startUno('native/device/examples/RemoteLed/RemoteLed.ino');
  const thermometer = startUno('native/device/examples/Thermometer/Thermometer.ino');
  const gateway = await startGateway(listener() + lamp.table('lamp') + thermometer.table('thermometer'));
  const up = await subscribe(gateway.port(), 'dev/+/up/#');
  assert.is((await up.find(({ topic }) => topic === 'dev/lamp/up/led')).json.data, false);
  await up.client.publishAsync('dev/lamp/down/led', 'ON');
  await up.find(({ topic, json }) => topic === 'dev/lamp/up/led' && json.data === true);
  assert.is(lamp.levels(), '1');
  // Nothing is wired to A0, and a TMP36 at 0 V says -50 °C.
  assert.equal((await up.find(({ topic }) => topic === 'dev/thermometer/up')).json.data, { temp: -50 });
});

test.run();
