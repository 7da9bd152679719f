import * as assert from 'uvu/assert';
import { decode, decodeSplit, openDecoder } from '../support/decoding.ts';
import { hex, joined, mbusFrame, mbusReply } from '../support/meters.ts';
import { test } from '../support/suite.ts';

const FORMAT = { format: 'mbus' };
const header = { id: '12345678', manufacturer: 'XYZ', medium: 'heat', status: 0 };

/** A record, and its field, value and unit. */
const RECORDS = [
  ['04 06 e7910000', 'energy', 37351000, 'Wh'],
  ['0c 14 08610500', 'volume', 561.08, 'm³'],
  ['02 5a cb02', 'flow_temperature', 71.5, '°C'],
  ['0a 62 25f0', 'temperature_difference', -2.5, 'K'],
  ['05 2b 0000ac41', 'power', 21.5, 'W'],
  ['02 44 e803', 'flow', 60, 'm³/h'],
  ['01 22 02', 'on_time', 7200, 's'],
  ['04 6d 0f0a6237', 'time', '2027-07-02T10:15:00'],
  ['42 6c 5f3c', 'date_storage1', '2026-12-31'],
  ['82 01 6c 0000', 'date_storage2', null],
  ['84 50 fb08 02000000', 'energy_t1_subunit1', 2e8, 'J'],
  ['12 ab 3c 0500', 'power_export_max', 5, 'W'],
  ['3a 2b dddd', 'power_in_error', null, 'W'],
  ['02 5e 0080', 'return_temperature', null, '°C'],
  ['02 66 0180', 'temperature', -3276.7, '°C'],
  ['44 13 00000080', 'volume_storage1', null, 'm³'],
  ['01 fd17 80', 'error_flags', 128],
  ['02 fd48 0109', 'voltage', 230.5, 'V'],
  ['0c 78 34120000', 'serial', '00001234'],
  ['0d fd0e 03 322e31', 'firmware_version', '1.2'],
  ['02 fc 03 485225 74 9411', 'rh', 45],
  ['2f 01 13 07', 'volume_2', 0.007, 'm³'],
  ['0f 0102', 'vendor_data', '0102'],
];

test('mbus: each record is a field in a base unit', async () => {
  const { data, units } = await decodeSplit(mbusReply(RECORDS.map(([record]) => record)), FORMAT, 8);
  assert.equal(data, [{ ...header, ...Object.fromEntries(RECORDS.map(([, name, value]) => [name, value])) }]);
  assert.equal(units, Object.fromEntries(RECORDS.flatMap(([, name, , unit]) => (unit ? [[name, unit]] : []))));
});

test('mbus: the oldest meters send two counters', async () => {
  const { data } = await decode(mbusFrame('08 05 73 78563412 0a 00 e9 7e 01000000 35010000'), FORMAT);
  assert.equal(data, [{ id: '12345678', medium: 'water', status: 0, volume: 0.001, volume_storage1: 0.135 }]);
});

test("mbus: the oldest meters' status says whether the counters are binary or stored, and the medium their byte order", async () => {
  for (const [status, units, counters, expected] of [
    [0x01, 'e9 7e', '10000000 00010000', { volume: 0.016, volume_storage1: 0.256 }],
    [0x02, 'e9 45', '10000000 02000000', { volume_storage1: 0.01, energy_storage1: 2000 }],
    [0xc0, 'e9 7e', '10000000 00010000', { volume: 0.01, volume_storage1: 0.1 }],
    [0x00, '69 fe', '00000010 00000100', { volume: 0.01, volume_storage1: 0.1 }],
  ]) {
    const id = units === '69 fe' ? '12345678' : '78563412';
    const { data } = await decode(mbusFrame('08 05 73', id, '0a', Buffer.of(status), units, counters), FORMAT);
    assert.equal(data, [{ id: '12345678', medium: 'water', status, ...expected }]);
  }
});

test("mbus: a cut record, endless extensions, encryption and a meter's error are rejected by name", async () => {
  const encrypted = mbusFrame('08 05 72 78563412 3a63 01 04 2a 00 1005', Buffer.alloc(16, 7));
  const input = joined(mbusReply('04 06 e7'), mbusReply('84'.repeat(20)), encrypted, mbusFrame('08 05 70 08'));
  const { data, rejected } = await decode(input, FORMAT);
  assert.equal([data, rejected], [[], ['partial', 'malformed', 'unsupported', 'refused']]);
});

/** Plays a bus for this long. `answers` has the reply to each request, in hex; the bus echoes every request. */
async function poll(polls, answers, durationMs = 10_000) {
  const device = await openDecoder({ ...FORMAT, poll: polls });
  const asked = [];
  for (let ms = 0; ms < durationMs; ms += 100) {
    await device.clock.advance(100);
    for (const request of device.written.splice(0)) {
      asked.push(request.toString('hex'));
      device.push(joined(request, answers[asked.at(-1)] ?? ''));
    }
  }
  return Object.assign(device, { asked });
}

const [RESET, FIRST, SECOND] = ['1040054516', '107b058016', '105b056016'];

test("mbus: a meter's telegrams are asked for in turn, and are one reading", async () => {
  const answers = { [RESET]: 'e5', [FIRST]: mbusReply('01 03 07 1f'), [SECOND]: mbusReply('01 13 09') };
  const { data, ids, asked, rejected, units } = await poll({ name: 'heat', unit: 5 }, answers);
  assert.equal([asked, ids, rejected], [[RESET, FIRST, SECOND], ['heat'], []]);
  assert.equal([data, units['heat/volume']], [[{ ...header, energy: 7, volume: 0.009 }], 'm³']);
});

test('mbus: a meter that always has more, and acknowledges nothing, is read once', async () => {
  const reply = mbusReply('01 03 07 1f');
  const { data } = await poll({ name: 'heat', unit: 5 }, { [FIRST]: reply, [SECOND]: reply });
  assert.equal(data, [{ ...header, energy: 7 }]);
});

test('mbus: a last telegram with the names of the first is no repeat', async () => {
  const answers = { [FIRST]: mbusReply('01 03 07 1f'), [SECOND]: mbusReply('01 03 09') };
  const { data } = await poll({ name: 'heat', unit: 5 }, answers);
  assert.equal(data, [{ ...header, energy: 7, energy_2: 9 }]);
});

test("mbus: a meter is selected by its secondary address, and another's reply is not taken for it", async () => {
  const select = mbusFrame('53 fd 52 78563412 ffffffff').toString('hex');
  const reply = joined(mbusReply('01 03 01', '00', '11111111'), mbusReply('01 03 07', '00'));
  const { data, rejected } = await poll({ name: 'a', secondary: 12345678 }, { [select]: 'e5', '107bfd7816': reply });
  assert.equal([data, rejected], [[{ ...header, energy: 7 }], ['late']]);
});

test('mbus: a silent or garbled meter is named, and does not starve the others', async () => {
  const polls = [7, 6, 5].map((unit) => ({ name: `m${unit}`, unit, every: '1s' }));
  const answers = { '107b068116': hex('68 ffff 68 00'), [RESET]: 'e5', [FIRST]: mbusReply('01 03 07') };
  const { ids, decoder } = await poll(polls, answers, 25_000);
  assert.equal(ids, ['m5', 'm5']);
  assert.match(decoder.problem, /^m7: unit 7 does not answer.*m6: unit 6 gives no valid reply/, decoder.problem);
});

test('mbus: a reply behind noise is found at the timeout, with no second request', async () => {
  const answers = { [RESET]: 'e5', [FIRST]: joined('68 ffff 68', mbusReply('01 03 07')) };
  const { data, asked } = await poll({ name: 'heat', unit: 5 }, answers);
  assert.equal([data, asked], [[{ ...header, energy: 7 }], [RESET, FIRST]]);
});

test.run();
