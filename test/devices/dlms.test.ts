import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { decode, frames, latin1, read } from '../support/decoding.ts';
import { ciphered, hdlc, hdlcMessage, joined, mbusFrame, notification } from '../support/meters.ts';
import { tempFolder, test } from '../support/suite.ts';

const [KEY, AUTH_KEY] = ['000102030405060708090a0b0c0d0e0f', 'd0d1d2d3d4d5d6d7d8d9dadbdcdddedf'];
/** 2 July 2027 at 10:15, two hours ahead of UTC. */
const TIME = '0c 07eb 07 02 05 0a 0f 00 00 ff88 80';
const message = notification(
  `0103 0202 0906 0000600100ff 0a04 31323334
        0203 0906 0100010700ff 06 000002ee 0202 0f00 161b
        0203 0906 01001f0700ff 10 ff85 0202 0ffe 1621`,
  TIME,
);
const reading = {
  '0-0:1.0.0': '2027-07-02T10:15:00+02:00',
  '0-0:96.1.0': '1234',
  '1-0:1.7.0': 750,
  '1-0:31.7.0': -1.23,
};
const [head, tail] = [message.subarray(0, 50), message.subarray(50)];
const block = (control, number, bytes) => joined('e0', control, Buffer.of(0, number, 0, 0, bytes.length), bytes);

function keyFile(text) {
  const path = join(tempFolder(), 'meter.key');
  writeFileSync(path, text);
  return path;
}

for (const [framing, input] of Object.entries({
  'one HDLC frame': hdlcMessage(message),
  'HDLC segments that share a flag': joined(hdlc(joined('e6e700', head), false), hdlc(tail).subarray(1)),
  blocks: joined(hdlcMessage(block('40', 1, head)), hdlc(block('c0', 2, tail))),
  'M-Bus frames': joined(mbusFrame('53ff 00 0167', head), mbusFrame('53ff 11 0167', tail)),
  'no frame': message,
})) {
  test(`dlms: a notification in ${framing} is a reading`, async () => {
    const { data, units, rejected } = await read('dlms', joined(input, input), {}, 4);
    assert.equal([data, units, rejected], [[reading, reading], { '1-0:1.7.0': 'W', '1-0:31.7.0': 'A' }, []]);
  });
}

for (const [layout, data, expected] of [
  [
    'a name, then codes and values in a row',
    '0203 0a02 5631 0906 0101010700ff 06 000002ee',
    { meter: 'V1', '1-1:1.7.0': 750 },
  ],
  [
    'a list of objects, then their values',
    `0203 0103 0204 120028 0906 0000190900ff 0f02 120000  0204 120003 0906 0100200700ff 0f02 120000
     0204 120003 0906 0100200700ff 0f03 120000  12 0901  0202 0fff 1623`,
    { '1-0:32.7.0': 230.5 },
  ],
  ['descriptors with no tag', '0101 0202 0003 0100010700ff 02 06 000002ee', { '1-0:1.7.0': 750 }],
  [
    "Kaifa's order, for one phase",
    '0209 0907 4b464d5f303031 0901 31 0901 4d 06000002ee 0600000000 0600000000 0600000040 0600000588 0600000901',
    {
      '1-1:0.2.129': 'KFM_001',
      '0-0:96.1.0': '1',
      '0-0:96.1.7': 'M',
      '1-0:1.7.0': 750,
      '1-0:2.7.0': 0,
      '1-0:3.7.0': 0,
      '1-0:4.7.0': 64,
      '1-0:31.7.0': 1.416,
      '1-0:32.7.0': 230.5,
    },
  ],
  ['no codes', '0203 120001 17 41ac0000 0301', { values: [1, 21.5, true] }],
]) {
  test(`dlms: values are named by ${layout}`, async () => {
    assert.equal((await decode(hdlcMessage(notification(data)), { format: 'dlms' })).data, [expected]);
  });
}

test('dlms: the message inside a damaged frame is not taken for one with no frame', async () => {
  const damaged = hdlcMessage(message);
  damaged[damaged.indexOf(0xee)]++;
  assert.equal((await decode(joined(damaged, hdlcMessage(message)), { format: 'dlms' })).data, [reading]);
});

test('dlms: a missing part, deep lists and endless segments are rejected', async () => {
  const deep = hdlcMessage(notification('0201'.repeat(100)));
  const endless = [hdlc(joined('e6e700', head), false), ...Array(3).fill(hdlc(Buffer.alloc(2000), false))];
  const { data, rejected } = await decode(joined(hdlc(tail), deep, endless, hdlcMessage(message)), { format: 'dlms' });
  assert.equal([data, rejected], [[reading], ['partial', 'too-deep', 'too-long']]);
});

test('dlms: blocks of two messages are not joined across noise', async () => {
  const input = joined(hdlcMessage(block('40', 1, head)), Buffer.alloc(200), hdlc(block('c0', 2, tail)));
  const { data, rejected } = await decode(input, { format: 'dlms' });
  assert.equal([data, rejected], [[], ['checksum', 'partial']]);
});

test('dlms: a message with no frame is not completed by the next one', async () => {
  const bare = notification(`0206 ${[1, 2, 3].map((c) => `0906 01000${c}0700ff 12 0001`).join('')}`);
  const { data } = await decode([bare.subarray(0, -1), bare], { format: 'dlms' }, 5000);
  assert.equal(data, [{ '1-0:1.7.0': 1, '1-0:2.7.0': 1, '1-0:3.7.0': 1 }]);
});

test('dlms: key_file decrypts, however the key is written', async () => {
  for (const text of [`${KEY}\n`, `\ufeff${KEY.toUpperCase().replace(/../g, '$& ')}\r\n`]) {
    for (const authKey of [undefined, AUTH_KEY]) {
      const { data } = await decode(hdlcMessage(ciphered(message, KEY, authKey)), { key_file: keyFile(text) });
      assert.equal(data, [reading]);
    }
  }
});

test('dlms: a missing or wrong key is the problem, and gives no reading', async () => {
  const input = hdlcMessage(ciphered(message, KEY, AUTH_KEY));
  for (const [keys, problem] of [
    [{}, 'set key_file'],
    [{ key_file: keyFile(AUTH_KEY) }, 'Check the key in key_file'],
    [{ key_file: keyFile(KEY), auth_key_file: keyFile(KEY) }, 'fails authentication'],
  ]) {
    const { data, decoder } = await decode(input, keys);
    assert.equal(data, []);
    assert.match(decoder.problem, problem);
  }
});

test("dlms: Luxembourg's encrypted P1 telegram is read as dsmr is", async () => {
  const input = ciphered(latin1(frames.dsmr(['1-0:1.8.0(001234.567*kWh)'])), KEY, AUTH_KEY);
  const keys = { key_file: keyFile(KEY), auth_key_file: keyFile(AUTH_KEY) };
  const { data } = await read('dlms', joined(input.subarray(0, 40), input), keys, 4);
  assert.equal(data, [{ meter: 'XYZ5\\2TEST-METER', '1-0:1.8.0': 1234.567 }]);
});

test.run();
