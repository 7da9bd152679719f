import * as assert from 'uvu/assert';
import { Message } from '../../src/base/message.ts';
import { frames, openDecoder } from '../support/decoding.ts';
import { test } from '../support/suite.ts';

const { modbus } = frames;
const hex = (digits) => Buffer.from(digits.replaceAll(' ', ''), 'hex');
const volts = { name: 'volts', table: 'input', address: 0, type: 'float32' };
const setpoint = { name: 'setpoint', address: 5, type: 'int16', scale: 0.1, writable: true };

async function master(poll, keys = {}) {
  const device = await openDecoder({ format: 'modbus', poll, ...keys });
  let taken = 0;
  return Object.assign(device, {
    /** Lets time pass until the next request is out. */
    async request() {
      for (let i = 0; i < 2000 && device.written.length === taken; i++) await device.clock.advance(20);
      return device.written[taken++];
    },
    command(id, payload) {
      const command = { id, message: Message.of('x', payload), isFinished: false, result: undefined, onSent() {} };
      command.finish = (result) => command.isFinished || Object.assign(command, { isFinished: true, result });
      device.decoder.command(command);
      return command;
    },
  });
}

test("the adapter's echo is skipped, however it is split", async () => {
  const wire = hex('01 04 00 00 00 02 71 cb  01 04 04 43 66 80 00 6f df');
  for (let at = 0; at < wire.length; at++) {
    const device = await master({ name: 'main', registers: [volts] });
    assert.equal(await device.request(), wire.subarray(0, 8));
    device.push(wire.subarray(0, at));
    device.push(wire.subarray(at));
    assert.equal([device.data, device.ids, device.rejected], [[{ volts: 230.5 }], ['main'], []]);
  }
});

for (const echoes of [true, false]) {
  test(`a single write is confirmed by its reply, on an adapter that ${echoes ? 'echoes' : 'does not echo'}`, async () => {
    const device = await master({ name: 'main', registers: [setpoint] });
    const command = device.command('main', '{"setpoint":-21.5}');
    const read = await device.request();
    device.push(Buffer.concat([echoes ? read : hex(''), modbus('01 03 02 00 00')]));
    const write = await device.request();
    assert.equal(write, modbus('01 06 00 05 ff 29'));
    if (echoes) device.push(write);
    assert.not(command.isFinished);
    device.push(write);
    assert.equal(command.result, { status: 'confirmed' });
  });
}

test('a write with no reply is unknown, and is not repeated', async () => {
  const device = await master({ name: 'main', registers: [setpoint] });
  device.push(Buffer.concat([await device.request(), modbus('01 03 02 00 00')]));
  const command = device.command('main/setpoint', '20');
  device.push(await device.request());
  await device.clock.advance(60_000);
  assert.equal([command.result.status, device.written.filter((frame) => frame[1] === 6).length], ['unknown', 1]);
});

test('a command that is wrong in any part is refused whole, with the cause', async () => {
  const device = await master({ name: 'main', registers: [setpoint, volts] });
  for (const [id, payload, reason] of [
    ['other', '{"setpoint":1}', /poll's name: main/],
    ['main', 'ON', /must be JSON/],
    ['main', '{"setpoint":1,"volts":1}', /"volts" is not marked writable/],
    ['main', '{"amps":1}', /no register "amps"/],
    ['main', '{"setpoint":3276.8}', /range of int16/],
    ['main', '{"setpoint":1.25}', /multiple of 0.1/],
    ['main', '{"setpoint":null}', /a number/],
    ['main/setpoint', '', /a number/],
  ]) {
    const { result } = device.command(id, payload);
    assert.is(result.status, 'refused');
    assert.match(result.reason, reason);
  }
  await device.clock.advance(10_000);
  assert.not(device.written.some((frame) => frame[1] > 4));
});

test("a reply that comes 200 ms after its timeout is never taken for the next request's", async () => {
  const polls = ['a', 'b'].map((name, i) => ({ name, registers: [{ name, address: 10 * i }] }));
  const device = await master(polls, { timeout: '100ms' });
  await device.request();
  await device.clock.advance(300);
  device.push(modbus('01 03 02 00 6f'));
  assert.equal(await device.request(), modbus('01 03 00 0a 00 01'));
  device.push(modbus('01 03 02 00 de'));
  assert.equal([device.data, device.rejected], [[{ b: 222 }], ['timeout', 'late']]);
});

test('a slow unit is read, a dead one backs off, and an exception is named', async () => {
  const device = await master([1, 2, 3].map((unit) => ({ name: `u${unit}`, unit, every: '3s', registers: [volts] })));
  const endMs = device.clock.nowMs + 120_000;
  while (device.clock.nowMs < endMs) {
    const [unit] = await device.request();
    if (unit === 3) device.push(modbus('03 84 02'));
    if (unit !== 1) continue;
    await device.clock.advance(700);
    for (const byte of modbus('01 04 04 43 66 19 9a')) {
      device.push([byte]);
      await device.clock.advance(50);
    }
  }
  const asked = [1, 2, 3].map((unit) => device.written.filter((frame) => frame[0] === unit).length);
  assert.ok(asked[0] >= 40 && asked[1] <= 9 && asked[2] >= 40, `${asked}`);
  assert.equal(device.texts, Array(asked[0]).fill('{"volts":230.1}'));
  assert.match(device.decoder.problem, /unit 2 does not answer.*unit 3 answers with exception 2, illegal data address/);
});

test('every type reads and writes in every order', async () => {
  const values = {
    int16: ['-2', 'fffe'],
    uint16: ['65534', 'fffe'],
    int32: ['-19088744', 'fedcba98'],
    uint32: ['4275878552', 'fedcba98'],
    float32: ['230.1', '4366199a'],
    int64: ['-81985529216486896', 'fedcba9876543210'],
    uint64: ['18364758544493064720', 'fedcba9876543210'],
    float64: ['0.1', '3fb999999999999a'],
  };
  const swap = (word) => word.slice(2) + word.slice(0, 2);
  const orders = {
    ABCD: (w) => w,
    CDAB: (w) => w.reverse(),
    BADC: (w) => w.map(swap),
    DCBA: (w) => w.map(swap).reverse(),
  };
  for (const [type, [text, digits]] of Object.entries(values)) {
    for (const [order, arrange] of Object.entries(orders)) {
      const device = await master({ name: 'p', registers: [{ name: 'v', address: 0, type, order, writable: true }] });
      const data = arrange(digits.match(/..../g)).join('');
      await device.request();
      device.push(modbus(`01 03 0${data.length / 2} ${data}`));
      assert.equal(device.texts, [`{"v":${text}}`], `${type} ${order}`);
      device.command('p', `{"v":"${text}"}`);
      assert.ok((await device.request()).subarray(0, -2).toString('hex').endsWith(data), `${type} ${order}`);
    }
  }
});

test('scale gives the shortest number, and an invalid marker gives null', async () => {
  const registers = [
    { name: 'a', address: 0, scale: 0.1, units: 'V' },
    { name: 'b', address: 1, type: 'int16', invalid: 0x8000 },
    { name: 'c', address: 2, type: 'int16', invalid: [-1] },
    { name: 'd', address: 3, type: 'float32' },
  ];
  const device = await master({ name: 'p', registers });
  await device.request();
  device.push(modbus('01 03 0a 08fd 8000 ffff 7fc00000'));
  assert.equal([device.texts, device.units], [['{"a":230.1,"b":null,"c":null,"d":null}'], { a: 'V' }]);
});

test('adjoining registers share a request, up to max_registers; an exception costs only its own', async () => {
  const registers = [6, 0, 2, 4, 20].map((address) => ({ name: `r${address}`, address, type: 'uint32' }));
  const device = await master({ name: 'p', registers }, { max_registers: 7 });
  for (const [request, reply] of [
    ['01 03 0000 0006', '01 03 0c 00000001 00000002 00000003'],
    ['01 03 0006 0002', '01 83 02'],
    ['01 03 0014 0002', '01 03 04 00000005'],
  ]) {
    assert.equal(await device.request(), modbus(request));
    device.push(modbus(reply));
  }
  assert.equal([device.data, device.rejected], [[{ r6: null, r0: 1, r2: 2, r4: 3, r20: 5 }], ['illegal-data-address']]);
});

test("a damaged reply, or another unit's, gives no reading", async () => {
  const device = await master({ name: 'main', registers: [volts] });
  for (const reply of [hex('01 04 04 43 67 80 00 6f df'), modbus('02 04 04 43 66 80 00')]) {
    await device.request();
    device.push(reply);
  }
  await device.request();
  assert.equal([device.data, device.rejected], [[], ['checksum', 'wrong-unit']]);
  assert.match(device.details[1], 'unit 1 was asked, but unit 2 answered');
});

test("a poll that is never answered does not starve its unit's other polls", async () => {
  const device = await master(
    ['bad', 'good'].map((name, address) => ({ name, every: '1s', registers: [{ name, address }] })),
  );
  const endMs = device.clock.nowMs + 45_000;
  while (device.clock.nowMs < endMs) if ((await device.request())[3] === 1) device.push(modbus('01 03 02 0007'));
  assert.ok(device.data.length >= 35, `${device.data.length}`);
  assert.match(device.decoder.problem, /^bad: [^;]*$/);
});

test('a write is refused only by an exception that comes before it is carried out', async () => {
  const device = await master({ name: 'main', registers: [setpoint] });
  await device.request();
  device.push(modbus('01 03 02 00 00'));
  const results = [];
  for (const code of ['01', '02', '03', '04', '05', '06', '0a', '0b']) {
    const command = device.command('main/setpoint', '20');
    await device.request();
    device.push(modbus(`01 86 ${code}`));
    if (command.result.status === 'unknown') results.push(code);
  }
  assert.equal(results, ['04', '05', '0b']);
});

test('registers of one name in two polls keep their own units', async () => {
  const poll = (name, units) => ({
    name,
    registers: [
      { name: 'e', address: 0, units },
      { ...volts, units: 'V' },
    ],
  });
  const device = await master([poll('a', 'kWh'), poll('b', 'Wh'), poll('c', undefined)]);
  assert.equal(device.units, { 'a/e': 'kWh', 'b/e': 'Wh', volts: 'V' });
});

test('offsets, bits, strings, BCD, sign and magnitude, and a scale in another register', async () => {
  const cases = [
    [{ scale: 0.1, offset: -273.1 }, '0ba0', 24.5],
    [{ bit: 15 }, '8000', true],
    [{ bit: 0 }, 'fffe', false],
    [{ bits: [4, 7], type: 'int16' }, '00e0', -2],
    [{ bits: [8, 15], type: 'int16', invalid: 0x80 }, '8005', null],
    [{ bits: [8, 15], invalid: 0xff }, '00ff', 0],
    [{ bits: [8, 15], invalid: 0xffff }, 'ffff', null],
    [{ type: 'string', length: 3 }, '2041422200ff', 'AB"'],
    [{ type: 'string', length: 1, order: 'BADC' }, '4241', 'AB'],
    [{ type: 'uint32', encoding: 'bcd', scale: 0.01 }, '00123456', 1234.56],
    [{ encoding: 'bcd' }, '001a', null],
    [{ encoding: 'sign-magnitude' }, '8005', -5],
    [{ scale_address: 1 }, '08fdffff', 230.1],
    [{ scale_address: 1 }, '08fd8000', null],
    [{ scale_address: 1, order: 'BADC' }, 'fd08feff', 23.01],
    [{ scale_address: 2, type: 'uint32', order: 'CDAB' }, '08fd0000fffe', 23.01],
  ];
  for (const [keys, data, expected] of cases) {
    const device = await master({ name: 'p', registers: [{ name: 'v', address: 0, ...keys }] });
    await device.request();
    device.push(modbus(`01 03 0${data.length / 2} ${data}`));
    assert.equal(device.data, [{ v: expected }], JSON.stringify(keys));
  }
});

test('a write takes the offset off', async () => {
  const device = await master({ name: 'main', registers: [{ ...setpoint, offset: -40 }] });
  await device.request();
  device.push(modbus('01 03 02 00 00'));
  device.command('main/setpoint', '-14.4');
  assert.equal(await device.request(), modbus('01 06 0005 0100'));
});

test('SunSpec is found at another base, with floats, and found again when the list changes', async () => {
  const device = await master({ name: 'pv', every: '1s', sunspec: 'inverter' });
  const memory = Buffer.alloc(200, 0xff);
  hex('5375 6e53 0001 0002 0000 0000 0071 003c').copy(memory);
  memory.writeFloatBE(1500.5, 2 * (8 + 20));
  const serve = async (isDone) => {
    while (!isDone()) {
      const request = await device.request();
      const [at, size] = [2 * (request.readUInt16BE(2) - 50000), 2 * request.readUInt16BE(4)];
      device.push(
        modbus(
          at < 0 ? '01 83 02' : `01 03 ${size.toString(16).padStart(2, '0')} ${memory.toString('hex', at, at + size)}`,
        ),
      );
    }
  };
  await serve(() => device.data.length === 1);
  assert.equal(
    [device.data[0].ac_power, device.data[0].yield, device.rejected, device.units.yield],
    [1500.5, null, [], 'kWh'],
  );
  memory.writeUInt16BE(213, 12);
  await serve(() => device.rejected.length === 2);
  assert.is(device.data.length, 1);
  assert.match(device.decoder.problem, 'has no SunSpec inverter model. Its models are: 1, 213');
});

test('over TCP, a reply is matched by its transaction, however it is split and after noise', async () => {
  const wire = hex('ffff 0001 0000 0007 01 04 04 00000000  0002 0000 0007 01 04 04 43668000');
  for (let at = 0; at < wire.length; at++) {
    const device = await master(
      { name: 'main', every: '1s', registers: [volts] },
      { format: 'modbus-tcp', path: 'tcp://a:502' },
    );
    await device.request();
    assert.equal(await device.request(), hex('0002 0000 0006 01 04 0000 0002'));
    device.push(wire.subarray(0, at));
    device.push(wire.subarray(at));
    assert.equal([device.data, device.rejected], [[{ volts: 230.5 }], ['timeout', 'late']]);
  }
});

test.run();
