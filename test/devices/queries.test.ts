import { once } from 'node:events';
import { createServer } from 'node:net';
import * as assert from 'uvu/assert';
import { Message } from '../../src/base/message.ts';
import { openDecoder } from '../support/decoding.ts';
import { listener, startGateway } from '../support/gateway.ts';
import { subscribe } from '../support/mqtt.ts';
import { seeded } from '../support/random.ts';
import { plugIn } from '../support/serial.ts';
import { cleanUp, test } from '../support/suite.ts';

const queries = [
  { name: 'volts', send: 'V?', units: 'V' },
  { name: 'amps', send: 'A?', invalid: 9.9e37 },
];

/** An instrument that works through its questions in order. `answer` gives a delay and a line, or nothing. */
async function instrument(answer, durationMs, before = async (_device) => {}) {
  const device = await openDecoder({ poll: { name: 'main', every: '2s', queries } });
  const { clock, written } = device;
  let freeMs = 0;
  written.push = (bytes) => {
    const [delayMs, line] = answer(bytes.toString().trim()) ?? [];
    if (line !== undefined) {
      freeMs = Math.max(freeMs, clock.nowMs) + delayMs;
      clock.after(freeMs - clock.nowMs, () => device.push(`${line}\r\n`));
    }
    return Array.prototype.push.call(written, bytes);
  };
  await before(device);
  await clock.advance(durationMs);
  return device;
}

test('the answers to a poll are one reading, and a marker is null', async () => {
  const device = await instrument((question) => [50, question === 'V?' ? '+1.20500E+01' : '9.90000E+37'], 1000);
  assert.equal([device.data, device.ids], [[{ volts: 12.05, amps: null }], ['main']]);
  assert.equal([device.written.join(''), device.units], ['V?\nA?\n', { volts: 'V' }]);
});

test('an exponent needs no sign where there are units, and a list is not joined into one number', async () => {
  const device = await instrument((question) => [50, question === 'V?' ? '25E3' : '115 016 082'], 1000);
  assert.equal(device.data, [{ volts: 25000, amps: '115 016 082' }]);
});

test('an answer with more digits than a number holds stays text', async () => {
  const device = await instrument(() => [50, '89014103211118510721'], 1000);
  assert.equal(device.data, [{ volts: '89014103211118510721', amps: '89014103211118510721' }]);
});

test("a late or lost answer is never taken for another question's", async () => {
  for (let seed = 1; seed <= 5; seed++) {
    const random = seeded(seed);
    const delayMs = () => (random.chance(0.15) ? random.int(1000, 4900) : 30);
    const answer = (question) => (random.chance(0.1) ? undefined : [delayMs(), question === 'V?' ? '12' : '3']);
    const { data } = await instrument(answer, 120_000);
    assert.equal(
      data.filter(({ volts, amps }) => volts === 3 || amps === 12),
      [],
      `seed ${seed}`,
    );
    assert.ok(data.filter(({ volts, amps }) => volts === 12 && amps === 3).length >= 10, `seed ${seed}`);
  }
});

test('the start of an answer that was cut is not joined to the next answer', async () => {
  const cut = async ({ clock, push }) => void clock.after(150, () => push('12'));
  const { data, rejected } = await instrument((question) => (question === 'A?' ? [50, '3.5'] : undefined), 5500, cut);
  assert.equal([data, rejected], [[{ volts: null, amps: 3.5 }], ['timeout', 'partial']]);
});

test('a command waits for the end of the round, and its answer goes to its result', async () => {
  const results = [];
  const answers = { 'V?': '12', 'A?': '3', '*IDN?': 'ACME,1' };
  const send = async ({ clock, decoder }) => {
    await clock.advance(120);
    for (const text of ['*IDN?', 'OUTP ON']) {
      decoder.command({ message: Message.of('x', text), onSent() {}, finish: (result) => results.push(result) });
    }
  };
  const device = await instrument((question) => [100, answers[question]], 1800, send);
  assert.equal([device.written.join(''), device.data], ['V?\nA?\n*IDN?\nOUTP ON\n', [{ volts: 12, amps: 3 }]]);
  assert.equal(results, [{ status: 'confirmed', answer: 'ACME,1' }, { status: 'written' }]);
});

test('a device that stays silent is told what was sent, and to try another line_ending', async () => {
  const hint = /no answer to "(V|READ)\?\\n".*line_ending = "\\r\\n"/;
  assert.match((await instrument(() => undefined, 3000)).decoder.problem, hint);
  const keys = `path = "${plugIn().path}"\nbaud = 9600\nrequest = "READ?"\nevery = "1h"`;
  const gateway = await startGateway(`[[device]]\nname = "dmm"\n${keys}`);
  await gateway.statusWhere(({ devices }) => hint.test(devices[0].problem));
});

test('over TCP, init is sent at each connection, and any format is found', async () => {
  let connections = 0;
  const server = createServer((socket) => {
    const count = ++connections;
    socket.on('error', () => {}).on('data', (bytes) => socket.end(`{"${bytes.toString().trim()}":${count}}\n`));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => server.close());
  const path = `tcp://127.0.0.1:${server.address().port}`;
  const gateway = await startGateway(`${listener()}[[device]]\nname = "far"\npath = "${path}"\ninit = "GO"`);
  await (await subscribe(gateway.port(), 'dev/far/up')).find(({ json }) => json.data.GO >= 2);
});

test.run();
