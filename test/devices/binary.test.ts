import * as assert from 'uvu/assert';
import { CHECKSUMS } from '../../src/devices/formats/checksums.ts';
import { decode, decodeSplit, openDecoder } from '../support/decoding.ts';
import { seeded } from '../support/random.ts';
import { test } from '../support/suite.ts';

const hex = (digits) => Buffer.from(digits.replaceAll(' ', ''), 'hex');
const level = { name: 'level', at: 2, type: 'int16', scale: 0.1, units: 'cm' };
const fixed = { start: [0xaa, 0x55], length: 5, checksum: 'xor8', checksum_from: 2, values: [level] };
const stated = {
  name: 'cells',
  start: 'C',
  length_at: 1,
  length_type: 'uint16',
  length_add: 6,
  order: 'little',
  checksum: 'sum16',
  end: '\n',
  values: [3, 5].map((at, i) => ({ name: `v${i + 1}`, at, type: 'uint16' })),
};
const keys = { format: 'binary', frame: [fixed, stated] };
const [FIXED, ONE_CELL, TWO_CELLS] = ['aa55 ff9c 63', '43 0200 0a01 5000 0a', '43 0400 0100 0200 4a00 0a'].map(hex);

test("each CRC gives its catalogue's check value, and each sum its own", () => {
  const checks = Object.entries(CHECKSUMS).map(([name, { of }]) => [name, of(Buffer.from('123456789'))]);
  assert.equal(Object.fromEntries(checks), {
    none: 0,
    sum8: 0xdd,
    'sum8-negated': 0x23,
    sum16: 0x01dd,
    'sum16-negated': 0xfe23,
    xor8: 0x31,
    'crc8-smbus': 0xf4,
    'crc8-nrsc-5': 0xf7,
    'crc16-modbus': 0x4b37,
    'crc16-arc': 0xbb3d,
    'crc16-xmodem': 0x31c3,
    'crc16-ccitt-false': 0x29b1,
  });
});

test('frames of a fixed and of a stated length are read however they are split', async () => {
  const { data, ids, units, rejected } = await decodeSplit(Buffer.concat([FIXED, ONE_CELL, TWO_CELLS]), keys);
  assert.equal(data, [{ level: -10 }, { v1: 266 }, { v1: 1, v2: 2 }]);
  assert.equal([ids, units, rejected], [[undefined, 'cells', 'cells'], { level: 'cm' }, []]);
});

test('the next frame is found after noise, a cut frame, and a false start of any length', async () => {
  const random = seeded(1);
  const cut = [...TWO_CELLS.keys()].slice(1).map((at) => TWO_CELLS.subarray(0, at));
  const noise = Array.from({ length: 50 }, () => random.bytes(random.int(1, 60)));
  for (const before of [...cut, ...noise, hex('43 ffff'), hex('43 000f'), hex('aa55 ff9d 63')]) {
    const { data, rejected } = await decode([before, FIXED], keys);
    assert.equal([data, rejected], [[{ level: -10 }], ['checksum']], before.toString('hex'));
  }
});

test('a false start holds frames back for at most the longest frame, on a line that is never quiet', async () => {
  const device = await openDecoder(keys);
  device.push(hex('43 fa0f'));
  for (let i = 0; i < 820; i++) device.push(FIXED);
  assert.is(device.data.length, 820);
});

test('a frame with no checksum is not completed by the bytes after a silence or a gap', async () => {
  const frame = { start: [0xaa], length: 3, checksum: 'none', values: [{ name: 'v', at: 1, type: 'uint16' }] };
  for (const interrupt of [({ clock }) => clock.advance(3000), ({ decoder }) => decoder.gap?.()]) {
    const device = await openDecoder({ format: 'binary', frame });
    device.push(hex('aa 01'));
    await interrupt(device);
    device.push(hex('aa 0002'));
    assert.equal([device.data, device.rejected], [[{ v: 2 }], ['checksum']]);
  }
});

test('a frame that starts like a longer kind is read when the line goes quiet', async () => {
  const { data, rejected } = await decode(FIXED, { format: 'binary', frame: [{ ...fixed, length: 9 }, fixed] });
  assert.equal([data, rejected], [[{ level: -10 }], []]);
});

test('a frame that cannot be read is an error in the config', async () => {
  for (const [frame, message] of [
    [[], /needs a \[\[device.frame\]\]/],
    [{ ...fixed, length: 4 }, /"level" past its last byte of data, which is at 2/],
    [{ ...fixed, length_at: 1 }, /either length or length_at/],
    [{ ...fixed, checksum: 'crc16' }, /crc16-modbus/],
    [{ ...fixed, values: [level, level] }, /a name twice/],
  ]) {
    const error = await openDecoder({ format: 'binary', frame }).catch((thrown) => thrown);
    assert.match(error.message, message);
  }
});

test.run();
