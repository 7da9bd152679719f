import * as assert from 'uvu/assert';
import { ErrorMarks } from '../../src/platform/error-marks.ts';
import { frames, latin1, openDecoder } from '../support/decoding.ts';
import { encode, publish } from '../support/forward.ts';
import { mbusReply, notification } from '../support/meters.ts';
import { test } from '../support/suite.ts';

/** What the kernel puts before a byte that has a parity error. */
const BAD = '\xff\0';

/** Decodes the marked input in one read, and a byte at a time. */
async function decodeMarked(keys, input) {
  const results = [];
  for (const size of [input.length, 1]) {
    const { decoder, clock, data, rejected } = await openDecoder({ parity: 'even', ...keys });
    const marks = new ErrorMarks(decoder.push.bind(decoder));
    for (let at = 0; at < input.length; at += size) marks.onBytes(latin1(input), at, at + size, clock.nowMs);
    await clock.advance(10_000);
    results.push([data, rejected]);
  }
  assert.equal(results[1], results[0]);
  return results[0];
}

test('in each format with no checksum, a parity error rejects its frame and no other', async () => {
  const frame = { start: [0xaa], length: 2, checksum: 'none', values: [{ name: 'v', at: 1 }] };
  const cases = [
    [{}, `20.5\n20.6\n${BAD}21.5\n22.5\n`, [20.5, 20.6, 22.5]],
    [{ format: 'csv' }, `${BAD}21.5\n22.5\n`, [22.5]],
    [{ format: 'csv', delimiter: ';' }, `21.${BAD}5;22.5;`, [22.5]],
    [{ format: 'keyvalue' }, `t=2${BAD}1\nt=22\n`, [{ t: 22 }]],
    [{ format: 'json' }, `{"a":"${BAD}x"}\n{"a":"y"}\n`, [{ a: 'y' }]],
    [{ format: 'text' }, `${BAD}21\nok\n`, ['ok']],
    [{ format: 'raw', length: 2 }, `\xff\xff\0a${BAD}b\x1a\0`, ['ff00', '1a00']],
    [{ format: 'raw', framing: 'slip' }, `a${BAD}bc\xc0d\xc0`, ['64']],
    [{ format: 'binary', frame }, `\xaa\xff\xff\xaa${BAD}\x01\xaa\x1a`, [{ v: 255 }, { v: 26 }]],
  ];
  for (const [keys, input, data] of cases) {
    assert.equal(await decodeMarked(keys, input), [data, ['parity']], JSON.stringify(keys));
  }
});

/** The bytes as the kernel passes them on, with a parity error in each of those at `places`. */
function marked(bytes, ...places) {
  const mark = (byte, at) => (places.includes(at) ? BAD : byte === 0xff ? '\xff' : '') + String.fromCharCode(byte);
  return [...bytes].map(mark).join('');
}

test('two parity errors that cancel out in a checksum reject their frame', async () => {
  const frame = { start: [0xaa], length: 4, checksum: 'xor8', values: [{ name: 'v', at: 1, type: 'uint16' }] };
  const zero = Buffer.of(0xaa, 0, 0, 0xaa);
  const declared = await decodeMarked({ format: 'binary', frame }, marked(zero, 1, 2) + marked(zero));
  assert.equal(declared, [[{ v: 0 }], ['parity']]);

  const reply = marked(mbusReply('02 03 3400'), 21, 22);
  assert.equal(await decodeMarked({ format: 'mbus' }, reply), [[], ['parity']]);
  const { decoder, clock, data, rejected } = await openDecoder({ format: 'mbus', poll: { name: 'heat', unit: 5 } });
  await clock.advance(1500);
  new ErrorMarks(decoder.push.bind(decoder)).onBytes(latin1(reply), 0, reply.length, clock.nowMs);
  assert.equal([data, rejected], [[], ['parity']]);
});

test('a DLMS message with no frame is rejected for a parity error', async () => {
  const message = notification(`0206 ${[1, 2, 3].map((c) => `0906 01000${c}0700ff 12 0001`).join('')}`);
  const [data, rejected] = await decodeMarked(
    { format: 'dlms' },
    marked(message, message.length - 1) + marked(message),
  );
  assert.equal([data, rejected], [[{ '1-0:1.7.0': 1, '1-0:2.7.0': 1, '1-0:3.7.0': 1 }], ['parity']]);
});

test('a format that was detected hears of parity errors too, even of those that came before it was', async () => {
  const good = frames.sds011(0x34, 100);
  // Two SUBs have the sum of the two bytes that they replace.
  const [data, rejected] = await decodeMarked(
    {},
    [marked(good, 2, 3), marked(good), marked(good), marked(good, 2, 3)].join(''),
  );
  assert.equal([data.length, rejected], [2, ['parity', 'parity']]);
});

test('a parity error does not reject the frames before it that a false start held back', async () => {
  const frame = { start: [0xaa], length_at: 1, end: [0x55], checksum: 'none', values: [{ name: 'v', at: 2 }] };
  const input = `\xaa\x20\xaa\x04\x07\x55${BAD}\x01`;
  assert.equal((await decodeMarked({ format: 'binary', frame }, input))[0], [{ v: 7 }]);
});

test('a telegram or a sentence that has no checksum is rejected for a parity error', async () => {
  const telegram = (value) => `/ISk5MT382-1003\r\n\r\n1-0:1.8.1(${value}*kWh)\r\n!\r\n`;
  const [telegrams, reasons] = await decodeMarked({ format: 'dsmr' }, telegram(`${BAD}21.5`) + telegram('22.5'));
  assert.equal([telegrams.length, reasons], [1, ['noise']]);
  const [sentences, others] = await decodeMarked({ format: 'nmea' }, `$IIMTW,${BAD}21.5,C\r\n$IIMTW,22.5,C\r\n`);
  assert.equal([sentences.length, others], [1, ['checksum']]);
});

test('an instrument rejects a damaged answer, and gets each line with no delay', async () => {
  const poll = { name: 'dmm', every: '1m', queries: [{ name: 'v', send: 'V?' }] };
  const { decoder, clock, data, rejected } = await openDecoder({ format: 'queries', parity: 'even', poll });
  assert.is(decoder.wake.delayMs, 0);
  await clock.advance(150);
  new ErrorMarks(decoder.push.bind(decoder)).onBytes(latin1(`${BAD}21.5\n`), 0, 7, clock.nowMs);
  assert.equal([data, rejected], [[], ['parity']]);
});

test('a bare forward frame with a parity error is rejected', async () => {
  const frame = (body) => encode(publish('', body, 1)).toString('latin1');
  const input = frame('21').replace('21', `${BAD}21`) + frame('22');
  assert.equal(await decodeMarked({ format: 'forward', framing: 'none' }, input), [[22], ['parity']]);
});

test.run();
