import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parseConfig } from '../../src/app/config/load.ts';
import { deviceWarnings } from '../../src/devices/config.ts';
import { planBlocks } from '../../src/devices/formats/modbus/blocks.ts';
import { checkProfile } from '../../src/devices/profiles/check.ts';
import { libraryProfiles } from '../../src/devices/profiles/library.ts';
import { frames } from '../support/decoding.ts';
import { ferrule } from '../support/gateway.ts';
import { tempFolder, test } from '../support/suite.ts';

const configOf = (keys, file?) => parseConfig({ id: 'test', device: { name: 'd', path: '-', ...keys } }, {}, file);
const deviceOf = (keys, file?) => configOf(keys, file).device[0];

test('every built-in profile names its sources, gives no warning, and passes its own test', async () => {
  const profiles = libraryProfiles();
  assert.ok(profiles.length >= 40);
  for (const profile of profiles) {
    const { device, limits } = configOf({ profile: profile.name, baud: 9600 });
    const { problems } = await checkProfile(profile.test, device[0], limits);
    assert.equal([...problems, ...deviceWarnings(device[0])], [], profile.name);
    assert.ok(profile.title && profile.products.length > 0 && profile.sources.length > 0, profile.name);
    for (const field of Object.keys(profile.recognise)) assert.ok(field in profile.test.readings[0], profile.name);
  }
});

/** The readings that a built-in profile gives for these bytes. */
async function readingsOf(profile, hex) {
  const { device, limits } = configOf({ profile, baud: 9600 });
  const { readings } = await checkProfile({ hex, readings: [] }, device[0], limits);
  return readings.map((json) => JSON.parse(json));
}

// TOML has no null, so a profile's own test cannot hold these.
test('a register that holds its marker for "no value" is null', async () => {
  const gavazzi = (register) => (register.count === 1 ? 'ffff' : 'ffff7fff');
  for (const [profile, markerOf] of [
    ['carlo-gavazzi-em24', gavazzi],
    ['carlo-gavazzi-em340', gavazzi],
    ['carlo-gavazzi-et112', gavazzi],
    ['abb-b-series', ({ type, count }) => (type.startsWith('int') ? '7f' : 'ff').padEnd(4 * count, 'f')],
    ['eletechsup-r4dcb08', () => '8000'],
  ]) {
    const [{ registers, max_registers = 125 }] = deviceOf({ profile, baud: 9600 }).poll;
    const replies = planBlocks(registers, max_registers).map(({ table, count, parts }) => {
      const head = Buffer.of(1, table === 'input' ? 4 : 3, 2 * count).toString('hex');
      return frames.modbus(head + parts.map(markerOf).join('')).toString('hex');
    });
    const nulls = Object.fromEntries(registers.map(({ name }) => [name, null]));
    assert.equal(await readingsOf(profile, replies.join(' ')), [nulls], profile);
  }
});

test('the empty frame of an MH-Z19 that is warming up gives no numbers', async () => {
  assert.equal(await readingsOf('winsen-mh-z19', 'ff 86 00 00 00 00 00 00 7a'), [{ co2: null, temperature: null }]);
});

test("a poll's profile sets up its bus, and gives each quantity its unit", () => {
  const { format, baud, parity, poll } = deviceOf({ poll: { name: 'house', unit: 3, profile: 'Orno WE 516' } });
  assert.equal([format, baud, parity, poll[0].name, poll[0].unit], ['modbus', 9600, 'even', 'house', 3]);
  const units = Object.fromEntries(poll[0].registers.map(({ name, units }) => [name, units]));
  assert.equal([units.voltage_l2, units.power, units.energy_import, units.power_factor], ['V', 'W', 'kWh', undefined]);
});

test("the user's keys override the profile's", () => {
  assert.is(deviceOf({ profile: 'winsen-mh-z19', every: '1m' }).every, 60_000);
  const { baud, poll } = deviceOf({ profile: 'senseair-s8', baud: 19200, unit: 104, every: '2s' });
  assert.equal([baud, poll[0].name, poll[0].unit, poll[0].every], [19200, 'main', 104, 2000]);
  assert.is(deviceOf({ profile: 'huawei-sun2000', baud: 9600, timeout: '2s' }).poll[0].timeout, 2000);
  const [orno, own] = [
    { name: 'a', profile: 'orno-we-516' },
    { name: 'b', sunspec: 'meter' },
  ];
  assert.equal(
    [orno, [orno, own]].map((one) => deviceOf({ baud: 4800, poll: one }).parity),
    ['even', 'none'],
  );
  const overTcp = { path: 'TCP://meter:502/', profile: 'eastron-sdm630' };
  assert.equal([deviceOf(overTcp).format, deviceOf(overTcp).path], ['modbus-tcp', 'tcp://meter:502']);
  assert.is(deviceOf({ ...overTcp, format: 'modbus' }).format, 'modbus');
});

test('a bus has two stop bits if any of its profiles does, in whichever order they come', () => {
  const polls = ['carlo-gavazzi-em24', 'peacefair-pzem-017'].map((profile, i) => ({
    name: profile,
    profile,
    unit: i + 1,
  }));
  const stopBits = (poll) => deviceOf({ poll }).stop_bits;
  assert.equal([stopBits(polls.slice(0, 1)), stopBits(polls), stopBits([...polls].reverse())], [1, 2, 2]);
});

test('a device that is seldom asked does not become silent between its answers', () => {
  const polls = (...intervals) => intervals.map((every, unit) => ({ name: `m${unit}`, unit, every }));
  const minutes = [
    { profile: 'winsen-mh-z19' },
    { profile: 'senseair-s8', every: '10m' },
    { format: 'iec62056', every: '1h' },
    { format: 'mbus', poll: polls('1h', '15m') },
    { format: 'mbus', poll: polls('1h'), stale_after: '1m' },
  ].map((keys) => deviceOf(keys).stale_after / 60_000);
  assert.equal(minutes, [5, 20, 120, 30, 1]);
});

test('a profile that cannot be used is an error that says why', () => {
  const folder = tempFolder();
  writeFileSync(join(folder, 'typo.toml'), 'titel = "x"');
  writeFileSync(join(folder, 'broken.toml'), '\n[poll');
  const two = ['eastron-sdm120', 'orno-we-516'].map((profile) => ({ name: profile, profile }));
  for (const [keys, message] of [
    [{ profile: 'sdm630' }, /device "d" has profile = "sdm630", which is not a known.*Did you mean "eastron-sdm630"/],
    [{ profile: 'Vindriktning' }, /Did you mean "cubic-pm1006"/],
    [{ profile: 'victron' }, /a Victron product .* need no profile/],
    [{ profile: 'none.toml' }, /none.toml, which cannot be read/],
    [{ profile: './typo.toml' }, /titel is not a known key. Did you mean "title"/],
    [{ profile: './broken.toml' }, /in which line 2/],
    [{ poll: { name: 'a', profile: 'winsen-mh-z19' } }, /it is for a whole \[\[device\]\]/],
    [{ poll: two }, /profiles differ: 2400 baud with parity none, and 9600 baud with parity even/],
    [{ profile: 'finder-7m24' }, /needs baud/],
    [{ path: 'tcp://meter' }, /must be a host and a port/],
  ]) {
    assert.throws(() => deviceOf(keys, join(folder, 'ferrule.toml')), message);
  }
});

test('a printed profile can be changed, and tested with decode', async () => {
  const cwd = tempFolder();
  const [list, printed] = await Promise.all([ferrule(['profiles', '--json']), ferrule(['profiles', 'xy-md02'])]);
  assert.equal(
    JSON.parse(list.stdout).map(({ name }) => name),
    libraryProfiles().map(({ name }) => name),
  );
  writeFileSync(join(cwd, 'mine.toml'), printed.stdout.replace('scale = 0.1', 'scale = 0.01'));
  const decode = (words, input?) => ferrule(['decode', '--profile', 'mine.toml', ...words], { cwd, input });
  const [own, bare, recording] = await Promise.all([
    decode([]),
    ferrule(['decode', '--format', 'modbus', 'mine.toml'], { cwd }),
    decode(['-', '--hex'], frames.modbus('01 04 04 0866 01e0').toString('hex')),
  ]);
  assert.match(bare.stderr, 'Give --profile or --device');
  assert.is(own.code, 1);
  assert.match(own.stderr, '"temperature":-1.25');
  assert.equal(JSON.parse(recording.stdout), { id: 'main', data: { temperature: 21.5, humidity: 48 } });
});

test.run();
