import * as assert from 'uvu/assert';
import { decode, decodeSplit, frames, latin1, openDecoder, read, withEvenParity } from '../support/decoding.ts';
import { test } from '../support/suite.ts';

const { nmea, vedirect, dsmr, plantower, sds011 } = frames;

const rmc = (time, date = '020127', talker = 'GN') =>
  nmea(`${talker}RMC,${time},A,5130.000,N,00007.500,W,10.0,84.4,${date},,,A`);
const gga = (time, talker = 'GN') => nmea(`${talker}GGA,${time},5130.000,N,00007.500,W,1,08,0.9,45.4,M,46.9,M,,`);
const place = { fix: true, lat: 51.5, lon: -0.125 };

test('nmea: one reading for each epoch, from any talker and in any order', async () => {
  const extras = nmea('GPGSV,1,1,01,05,40,083,46') + nmea('GNVTG,84.4,T,,M,10.0,N,18.5,K,A');
  const { data, units } = await read(
    'nmea',
    rmc('120000.00') +
      extras +
      gga('120000.00', 'GP') +
      gga('120000.20', 'BD') +
      extras +
      rmc('120000.20', '020127', 'GB'),
  );
  const fix = { ...place, alt_m: 45.4, speed_mps: 5.144, course_deg: 84.4, sats: 8, hdop: 0.9 };
  assert.equal(
    data,
    ['00.000', '00.200'].map((seconds) => ({ ...fix, time: `2027-01-02T12:00:${seconds}Z` })),
  );
  assert.is(units.speed_mps, 'm/s');
});

test('nmea: with no fix there is no position', async () => {
  const stale =
    nmea('GPGGA,000001.0,5130.000,N,00007.500,W,0,00,,45.4,M,,M,,') +
    nmea('GPRMC,000001.0,V,5130.000,N,00007.500,W,0,0,060180,,,N');
  const cold = nmea('GPRMC,,V,,,,,,,,,,N') + nmea('GPGGA,,,,,,0,00,99.99,,,,,,') + nmea('GPGLL,,,,,,V,N');
  const { data } = await read('nmea', `${cold}${cold}${stale}$GNRMC,101500.000,V,,,,,,,010126,,,N*52\r\n`);
  assert.equal(data, [
    { fix: false, sats: 0 },
    { fix: false, sats: 0 },
    { fix: false, time_of_day: '00:00:01.000Z', sats: 0 },
    { fix: false, time: '2026-01-01T10:15:00.000Z' },
  ]);
});

test('nmea: the last epoch is sent when the line goes quiet, dated by its arrival', async () => {
  const device = await openDecoder({ format: 'nmea' });
  const arrivalMs = device.clock.nowMs;
  device.push(rmc('120000'));
  assert.is(device.data.length, 0);
  await device.clock.advance(3000);
  assert.equal(device.times, [arrivalMs]);
});

test('nmea: the date is carried across midnight', async () => {
  const { data } = await read('nmea', rmc('235959', '311226') + gga('000000'));
  assert.equal(
    data.map(({ time }) => time),
    ['2026-12-31T23:59:59.000Z', '2027-01-01T00:00:00.000Z'],
  );
});

test('nmea: a bad checksum is rejected, and binary between sentences is skipped', async () => {
  const damaged = rmc('120000').replace('5130', '5730');
  const { data, rejected } = await decode(latin1(`${damaged}\xb5\x62$\x01${rmc('120001')}`), { format: 'nmea' });
  assert.equal([data.map(({ lat }) => lat), rejected], [[51.5], ['checksum']]);
});

test('nmea: a cut sentence whose checksum holds is rejected, and is not "no fix"', async () => {
  const cut = ['GPRMC,120000,A,5130.000,N', 'GPGGA,120000,5130.000,N,00007.500,W,1,08,0.9,4', 'GPGLL,5130.000'];
  const { data, rejected } = await read('nmea', cut.map((body) => nmea(body)).join(''));
  assert.equal([data, rejected], [[], ['partial', 'partial', 'partial']]);
});

test('nmea: an altitude in feet becomes metres, and one in an unknown unit is left out', async () => {
  const inUnit = (unit, i) => nmea(`GPGGA,12000${i},5130.000,N,00007.500,W,1,08,0.9,1000,${unit},,,,`);
  const { data } = await read('nmea', ['F', 'f', 'M', '', 'X'].map(inUnit).join(''));
  assert.equal(
    data.map(({ alt_m }) => alt_m),
    [304.8, 304.8, 1000, 1000, undefined],
  );
});

test('nmea: an old instrument with no checksum is read, but only if it never sends one', async () => {
  const bare = '$SDDPT,3.5,0.5\r\n';
  assert.is((await decode(bare + nmea('SDDPT,4,0') + bare, { format: 'nmea' })).data.length, 2);
});

test('nmea: instruments get named fields, and other sentences go whole', async () => {
  const ais = nmea('AIVDM,1,1,,A,100000000000000000000000000,0', '!');
  const bodies = [
    'WIMWV,45.0,R,20,N,A',
    'SDDPT,3.5,-0.5',
    'SDDBT,10.0,f,,M,,F',
    'VWVHW,,T,90,M,,N,36,K',
    'HCHDG,98.3,,,2.5,W',
    'YXMTW,17.5,C',
    'WIMWV,0,R,0,N,V',
    'PXYZA,1',
  ];
  const input = bodies.map((body) => nmea(body)).join('') + ais;
  const { data, ids } = await read('nmea', input);
  assert.equal(ids, ['MWV', 'DPT', 'DBT', 'VHW', 'HDG', 'MTW', 'PXYZA', 'VDM']);
  assert.equal(data, [
    { wind_angle_deg: 45, wind_speed_mps: 10.289, reference: 'relative' },
    { depth_m: 3.5, offset_m: -0.5 },
    { depth_m: 3.048 },
    { heading_magnetic_deg: 90, water_speed_mps: 10 },
    { heading_deg: 98.3, variation_deg: -2.5 },
    { water_temp_c: 17.5 },
    nmea('PXYZA,1').trim(),
    ais.trim(),
  ]);
  assert.equal((await decode(input, { sentences: ['dpt', 'AIVDM'] })).ids, ['DPT', 'VDM']);
});

const charger = { PID: '0xA053', FW: '0159', V: 12810, I: -10, LOAD: 'ON', H19: 1234 };
const chargerReading = { ...charger, H19: 12.34 };

test('vedirect: a block is a reading, with its units', async () => {
  const { data, units } = await read(
    'vedirect',
    Buffer.concat([vedirect(charger).subarray(9), vedirect(charger), vedirect(charger)]),
  );
  assert.equal([data, units], [[chargerReading, chargerReading], { V: 'mV', I: 'mA', H19: 'kWh' }]);
});

test("vedirect: a battery monitor's two blocks are one reading", async () => {
  const cycle = [
    vedirect({ PID: '0x203', V: 26201, SOC: 876, TTG: '---', BMV: '700' }),
    vedirect({ H1: -5000, H4: 3 }),
  ];
  const reading = { PID: '0x203', V: 26201, SOC: 876, TTG: null, BMV: '700', H1: -5000, H4: 3 };
  assert.equal((await read('vedirect', Buffer.concat([...cycle, ...cycle]))).data, [reading, reading]);
});

test('vedirect: the checksum may be any byte, and hex records may interrupt', async () => {
  const characters = [...Array(256).keys()].map((n) => ({
    ...charger,
    X: `x${'#'.repeat(n % 16)}${'0'.repeat(n >> 4)}`,
  }));
  const blocks = characters.map(vedirect);
  for (const byte of latin1(':\r\n\t')) assert.ok(blocks.some((block) => block.at(-1) === byte));
  const hex = latin1(':A0102000543\n');
  const interrupted = blocks.flatMap((block, i) => [block.subarray(0, i % 60), hex, block.subarray(i % 60), hex]);
  const { data, rejected } = await decode(Buffer.concat(interrupted));
  assert.equal([data.map(({ X }) => X), rejected], [characters.map(({ X }) => X), []]);
});

test('vedirect: a damaged block is rejected', async () => {
  const { data, rejected } = await decode([
    latin1(vedirect(charger).toString('latin1').replace('128', '129')),
    vedirect(charger),
  ]);
  assert.equal([data, rejected], [[chargerReading], ['checksum']]);
});

const telegram = dsmr([
  '1-3:0.2.8(50)',
  '0-0:1.0.0(270702101500S)',
  '0-0:96.1.1(3030313233)',
  '1-0:1.8.1(001234.567*kWh)',
  '0-0:96.14.0(0002)',
  '0-0:96.13.0()',
  '1-0:99.97.0(1)(0-0:96.7.19)(270101000000W)(0000000240*s)',
  '0-1:24.2.1(270702101000S)(00012.345*m3)',
]);

test('dsmr: a telegram is a reading by OBIS code', async () => {
  const { data, units } = await read('dsmr', telegram.slice(70) + telegram);
  assert.equal(units, { '1-0:1.8.1': 'kWh', '0-1:24.2.1': 'm3' });
  assert.equal(data, [
    {
      meter: 'XYZ5\\2TEST-METER',
      '1-3:0.2.8': '50',
      '0-0:1.0.0': '2027-07-02T10:15:00+02:00',
      '0-0:96.1.1': '3030313233',
      '1-0:1.8.1': 1234.567,
      '0-0:96.14.0': 2,
      '0-0:96.13.0': null,
      '1-0:99.97.0': [1, '0-0:96.7.19', '2027-01-01T00:00:00+01:00', 240],
      '0-1:24.2.1': 12.345,
      '0-1:24.2.1_time': '2027-07-02T10:10:00+02:00',
    },
  ]);
});

test('dsmr: a bad or missing CRC is rejected', async () => {
  const { data, rejected } = await decode(telegram.replace('1234', '1284') + telegram.replace(/!.*/, '!'));
  assert.equal([data, rejected], [[], ['checksum', 'checksum']]);
});

test('dsmr: an old meter has no CRC, gas on two lines, and seven bits with parity', async () => {
  const old =
    '/ABC5 OLD\r\n\r\n1-0:1.7.0(0001.25*kW)\r\n0-1:24.3.0(270101120000)(00)(60)(1)(0-1:24.2.1)(m3)\r\n(00042.500)\r\n!\r\n';
  const reading = {
    meter: 'ABC5 OLD',
    '1-0:1.7.0': 1.25,
    '0-1:24.3.0': 42.5,
    '0-1:24.3.0_time': '2027-01-01T12:00:00',
  };
  assert.equal((await read('dsmr', old)).data, [reading]);
  for (const keys of [{}, { format: 'dsmr' }]) {
    assert.equal((await decodeSplit(withEvenParity(old), keys, 10)).data, [reading]);
  }
  const damaged = withEvenParity(old);
  damaged[old.indexOf('.25')] ^= 0x80;
  const { data, rejected } = await decode(damaged, { format: 'dsmr' });
  assert.equal([data, rejected], [[], ['noise']]);
});

test('dsmr: gas that has no time yet is still a number', async () => {
  const { data } = await decode(dsmr(['1-3:0.2.8(50)', '0-1:24.2.1(632525252525S)(00000.000)']));
  assert.equal([data[0]['0-1:24.2.1'], data[0]['0-1:24.2.1_time']], [0, null]);
});

test('dsmr: two quantities under one code are both kept', async () => {
  const { data } = await decode(dsmr(['1-0:1.6.0(02.468*kW)(01.200*kW)']));
  assert.equal(data[0]['1-0:1.6.0'], [2.468, 1.2]);
});

test('dsmr: time_zone gives the offset in winter, by name or in hours', async () => {
  const input = dsmr(['0-0:1.0.0(270102101500W)']) + dsmr(['0-0:1.0.0(270702101500S)']);
  for (const time_zone of ['Europe/Helsinki', '+02:00', 'UTC+2']) {
    assert.equal(
      (await decode(input, { time_zone })).data.map((reading) => reading['0-0:1.0.0']),
      ['2027-01-02T10:15:00+02:00', '2027-07-02T10:15:00+03:00'],
    );
  }
});

test('plantower: atmospheric values, and what else each model sends', async () => {
  const masses = [11, 12, 13, 1, 2, 3];
  const base = { pm1: 1, pm25: 2, pm10: 3, pm1_cf1: 11, pm25_cf1: 12, pm10_cf1: 13 };
  const counts = { n0_3: 900, n0_5: 300, n1_0: 40, n2_5: 4 };
  for (const [words, more] of [
    [[0, 0, 0], {}],
    [[900, 300, 40, 4, 2, 1, 0x9700], { ...counts, n5_0: 2, n10_0: 1 }],
    [[900, 300, 40, 4, -55, 456, 0x9700], { ...counts, temp: -5.5, rh: 45.6 }],
    [[900, 300, 40, 4, 2, 1, 25, 215, 400, 0, 0], { ...counts, n5_0: 2, n10_0: 1, hcho: 0.025, temp: 21.5, rh: 40 }],
  ]) {
    const frame = plantower([...masses, ...words]);
    const { data, units, rejected } = await read(
      'plantower',
      Buffer.concat([frame.subarray(0, 9), frame, plantower([0xe100]), frame]),
    );
    assert.equal(
      [data, units.pm25, rejected],
      [[Object.assign({}, base, more), Object.assign({}, base, more)], 'µg/m³', ['checksum']],
    );
  }
});

test('sds011: tenths of µg/m³; answers to commands and damaged frames give nothing', async () => {
  const damaged = sds011(1, 1).fill(9, 2, 3);
  const { data, rejected } = await read(
    'sds011',
    Buffer.concat([sds011(123, 0xaaab), damaged, sds011(6, 1, 0xc5), sds011(6, 7)]),
  );
  assert.equal(
    [data, rejected],
    [
      [
        { pm25: 12.3, pm10: 4369.1, id: '1234' },
        { pm25: 0.6, pm10: 0.7, id: '1234' },
      ],
      ['checksum'],
    ],
  );
});

for (const [keys, wire, payloads, rejected = []] of [
  [{ delimiter: [0xff, 0xfe] }, '01ff02fffe03fffe', ['01ff02', '03']],
  [{ length: 3 }, '010203040506', ['010203', '040506']],
  [{ framing: 'slip' }, 'c001dbdcdbdddcc0c0db01c002c0', ['01c0dbdc', '02'], ['framing']],
  [{ framing: 'cobs' }, '031122023300050100010100', ['11220033', '00'], ['framing']],
]) {
  test(`raw: frames by ${JSON.stringify(keys)}, both ways`, async () => {
    const found = await decodeSplit(Buffer.from(wire, 'hex'), Object.assign({ format: 'raw' }, keys));
    assert.equal([found.data, found.rejected], [payloads, rejected]);
    const encoded = found.decoder.encode(Buffer.from(payloads[0], 'hex'));
    assert.ok(wire.startsWith(encoded.toString('hex')) && encoded.length >= payloads[0].length / 2);
  });
}

test('raw: idle_gap ends a frame, and puts frames of a fixed length back in step', async () => {
  const bursts = [Buffer.of(1), Buffer.of(2, 3)];
  assert.equal((await decode(bursts, { format: 'raw', idle_gap: '20ms' }, 30)).data, ['01', '0203']);
  const { data, rejected } = await decode(bursts, { format: 'raw', idle_gap: '20ms', length: 2 }, 30);
  assert.equal([data, rejected], [['0203'], ['partial']]);
});

test.run();
