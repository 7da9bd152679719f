import * as assert from 'uvu/assert';
import { crc16 } from '../../src/devices/formats/crc16.ts';
import { plainName } from '../../src/readings/plain-names.ts';
import { decode, decodeSplit, latin1, openDecoder, read, withEvenParity } from '../support/decoding.ts';
import { hex, joined, readout, smlFile, smlList, tic } from '../support/meters.ts';
import { seeded } from '../support/random.ts';
import { test } from '../support/suite.ts';

const energy = ['0100010800ff', '621e', '52ff', '65 00bc614e'];
const power = (value) => ['0100100700ff', '621b', '52fe', value];

test('sml: a file is a reading, with scalers applied and text as text', async () => {
  const entries = [
    ['010060320101', '01', '01', '04 58595a'],
    energy,
    power('53 9e58'),
    ['0100600505ff', '01', '01', '4201'],
  ];
  const file = smlFile(smlList(entries));
  const { data, units } = await read('sml', joined(file.subarray(30), file), {}, 6);
  const meter = '0a0158595a0000001234';
  assert.equal(data, [
    { meter, '1-0:96.50.1*1': 'XYZ', '1-0:1.8.0': 1234567.8, '1-0:16.7.0': -250, '1-0:96.5.5': true },
  ]);
  assert.equal(units, { '1-0:1.8.0': 'Wh', '1-0:16.7.0': 'W' });
});

test('sml: a value may hold the escape sequence, and one too long for a number stays exact', async () => {
  const entries = [power('65 1b1b1b1b'), ['0100010800ff', '621e', '52ff', '69 0020000000000001']];
  const [reading] = (await decode(smlFile(smlList(entries)))).data;
  assert.equal([reading['1-0:16.7.0'], reading['1-0:1.8.0']], [4547612.43, '9007199254740993e-1']);
});

test('sml: the power is corrected only for the DZG meters that get its sign wrong', async () => {
  const files = ['0282225e', '03938700'].map((serial) =>
    smlFile(smlList([power('53 8b28')], `0a01 445a47 00 ${serial}`)),
  );
  assert.equal(
    (await decode(joined(files))).data.map((reading) => reading['1-0:16.7.0']),
    [356.24, -299.12],
  );
});

test("sml: a file with Holley's CRC is read, unless it is damaged", async () => {
  const file = smlFile(smlList([energy]));
  file.writeUInt16BE(crc16(file.subarray(0, -2), 0, 0x8408), file.length - 2);
  const damaged = Buffer.from(file);
  damaged[damaged.indexOf(0xbc)]++;
  const { data, rejected } = await decode([damaged, file], { format: 'sml' });
  assert.equal([data.map((reading) => reading['1-0:1.8.0']), rejected], [[1234567.8], ['checksum']]);
});

test('sml: deep lists, a list longer than its file, and a file with no end are rejected', async () => {
  const endless = joined('1b1b1b1b 01010101', Buffer.alloc(9000));
  const input = joined(smlFile('71'.repeat(500)), smlFile('ff8f8f8f8f0f 01'), endless, smlFile(smlList([energy])));
  const { data, rejected } = await decode(input, { format: 'sml' });
  assert.equal([data.length, rejected], [1, ['too-deep', 'partial', 'checksum']]);
});

const historic = ['ADCO 012345678901', 'OPTARIF HC..', 'HCHC 001234567', 'IINST 009', 'MOTDETAT 000000'];
const historicReading = { ADCO: '012345678901', OPTARIF: 'HC..', HCHC: 1234567, IINST: 9, MOTDETAT: '000000' };

test('tic: historic mode, with or without its parity bits', async () => {
  const input = joined(tic(historic).subarray(25), tic(historic));
  for (const bytes of [input, withEvenParity(input.toString('latin1'))]) {
    const { data, units } = await read('tic', bytes, {}, 6);
    assert.equal([data, units], [[historicReading], { HCHC: 'Wh', IINST: 'A' }]);
  }
});

test('tic: standard mode has times, and labels that are padded', async () => {
  const groups = ['DATE\tE270702101500\t', 'NGTF\t     TEMPO      ', 'SMAXSN-1\th270102070102\t03200', 'NJOURF+1\t00'];
  assert.equal((await read('tic', tic(groups), {}, 6)).data, [
    {
      DATE: '2027-07-02T10:15:00+02:00',
      NGTF: 'TEMPO',
      'SMAXSN-1': 3200,
      'SMAXSN-1_time': '2027-01-02T07:01:02+01:00',
      'NJOURF+1': 0,
    },
  ]);
});

test('tic: a damaged group costs only itself, and a frame with no end is dropped', async () => {
  const damaged = tic(historic).toString('latin1').replace('1234567 ', '1234568 ');
  const { data, rejected } = await decode([`\x02${'x'.repeat(5000)}`, damaged], { format: 'tic' });
  assert.equal(
    [Object.keys(data[0]), rejected],
    [
      ['ADCO', 'OPTARIF', 'IINST', 'MOTDETAT'],
      ['too-long', 'checksum'],
    ],
  );
});

test('tic: a port that opens anywhere in a frame publishes no group as text', async () => {
  const input = withEvenParity(tic(historic).toString('latin1').repeat(2));
  for (let at = 1; at < input.length / 2; at += 2) {
    const { data, logs } = await decode(seeded(at).split(input.subarray(at), 5), {}, 25);
    assert.equal([data, logs], [[historicReading], []], `from byte ${at}`);
  }
});

test("tic: a sensor's lines that pass the checksum by chance stay text", async () => {
  const lucky = ['TA', 'TB', 'TC'].map((label) =>
    tic([`${label} 21.5`])
      .toString('latin1')
      .slice(2, -2),
  );
  const input = lucky.flatMap((line) => ['TA 1 C', line]).map((line) => `${line}\r\n`);
  const { data, logs } = await decode(input, {}, 100);
  assert.is(data.length + logs.length, input.length);
});

test("French labels and a heat meter's codes have plain names", () => {
  const names = (reading) => Object.keys(reading).map((key) => plainName(key, reading));
  assert.equal(names({ ADSC: '', EASF02: 1, IRMS3: 1, EAIT: 1 }), [
    undefined,
    'energy_import_t2',
    'current_l3',
    'energy_export',
  ]);
  assert.equal(names({ BASE: 1, 6.8: 1 }), [undefined, 'heat']);
});

const heat = readout(['6.8(0120.450*GJ)6.26(01500.25*m3)9.20(00012345)', '1.6.0(02.468*kW)(2703100930)']);
const heatReading = {
  6.8: 120.45,
  6.26: 1500.25,
  '9.20': '00012345',
  '1.6.0': 2.468,
  '1.6.0_time': '2027-03-10T09:30:00',
};

test('iec62056: a pushed readout has several values on a line, and is found as dsmr', async () => {
  const input = joined(latin1('/XYZ5HEAT\r\n'), heat);
  const expected = [{ meter: 'XYZ5HEAT', ...heatReading }];
  assert.equal((await read('dsmr', input, {}, 6)).data, expected);
  assert.equal((await decodeSplit(input, { format: 'iec62056' }, 6)).data, expected);
  assert.equal((await decode('/XYZ5HEAT\r\n\r\n6.8(0120.450*GJ)6.26(01500.25*m3)\r\n!\r\n')).data, [
    { meter: 'XYZ5HEAT', 6.8: 120.45, 6.26: 1500.25 },
  ]);
  const { data, rejected } = await decode(input.fill('7', 20, 21), { format: 'iec62056' });
  assert.equal([data, rejected], [[], ['checksum']]);
});

/** `sent` gives what has been written since it was last called, and each change of rate. */
async function signOn(keys = {}) {
  const device = await openDecoder({ format: 'iec62056', baud: 300, every: '1m', ...keys });
  const sent = async (waitMs) => {
    await device.clock.advance(waitMs);
    return device.written.splice(0).map((item) => (typeof item === 'number' ? item : item.toString('latin1')));
  };
  return Object.assign(device, { sent });
}

for (const [mode, header, keys, answer, afterwards] of [
  ['A', 'XYZ:HEAT', {}, [], []],
  ['B', 'XYZCHEAT', {}, [2400], [300]],
  ['C', 'XYZ5HEAT', {}, ['\x06050\r\n', 9600], [300]],
  ['C with switch_baud = false', 'XYZ5HEAT', { switch_baud: false }, ['\x06000\r\n'], []],
  ['C on a wired line', 'XYZ6HEAT', { baud: 9600 }, ['\x06050\r\n'], []],
]) {
  test(`iec62056: sign-on in mode ${mode}, through a head that echoes`, async () => {
    const device = await signOn(keys);
    assert.equal(await device.sent(500), ['/?!\r\n']);
    device.push(`/?!\r\n/${header}\r\n`);
    assert.equal(await device.sent(600), answer);
    device.push(answer.filter((item) => typeof item === 'string').join(''));
    device.push(heat);
    assert.equal([device.data, device.rejected], [[{ meter: header, ...heatReading }], []]);
    assert.equal(await device.sent(59_500), [afterwards, '/?!\r\n'].flat());
  });
}

test('iec62056: a battery meter is woken first, and asked by its address', async () => {
  const device = await signOn({ wake_up: true, meter_address: '42' });
  assert.equal(await device.sent(3900), ['\0'.repeat(66)]);
  assert.equal(await device.sent(300), ['/?42!\r\n']);
});

test('iec62056: a meter that is silent, or stops, is named, and the rate goes back', async () => {
  const device = await signOn();
  await device.sent(60_500);
  assert.match(device.decoder.problem, 'does not answer /?! at 300 baud');
  device.push('/XYZ5HEAT\r\n');
  assert.equal(await device.sent(5000), ['\x06050\r\n', 9600, 300]);
  assert.match(device.decoder.problem, 'no whole telegram at 9600 baud');
});

test('iec62056: endless noise does not stop the requests', async () => {
  const [device, random] = [await signOn({ every: '10s' }), seeded(1)];
  device.limits.frame_size = 1000;
  for (let i = 0; i < 25; i++) {
    device.push(joined(random.bytes(400), hex('0a')));
    await device.clock.advance(1000);
  }
  assert.equal([(await device.sent(0)).length, device.data], [3, []]);
});

test.run();
