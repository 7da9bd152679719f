import * as assert from 'uvu/assert';
import { decode, decodeSplit, latin1, openDecoder } from '../support/decoding.ts';
import { test } from '../support/suite.ts';

const climate = { temp: 21.5, rh: 40 };
const dht = { Humidity: 45, Temperature: 23.1 };

/** A line, its reading, and the units that it names. */
const LINES = [
  ['{"t":21.5,"ok":true}', { t: 21.5, ok: true }],
  ['{"t":nan,"h":41.2,"e":ovf,"s":"nan"}', { t: null, h: 41.2, e: null, s: 'nan' }],
  [
    '{"a":inf,"b":-inf,"c":NaN,"d":[nan,1e5],"s":"it\'s inf"}',
    { a: null, b: null, c: null, d: [null, 1e5], s: "it's inf" },
  ],
  [`{'t': 21.5, 'ok': True, 'e': None, 's': 'a"b'}`, { t: 21.5, ok: true, e: null, s: 'a"b' }],
  ['\ufeff{"t":1}', { t: 1 }],
  ['{"t":1},', { t: 1 }],
  ['[1,2,nan]', [1, 2, null]],
  ['temp=21.5,rh=40', climate],
  ['temp=21.5 rh=40', climate],
  ['temp:21.5\trh:40', climate],
  ['temp = 21.5; rh = 40', climate],
  ['temp: 21.5 | rh: 40', climate],
  ['temp: 21.5, rh: 40,', climate],
  ['temp=21.5&rh=40', climate],
  ['temp:\t21.5\trh:\t40', climate],
  ['>temp:21.5', { temp: 21.5 }],
  ['Humidity: 45.00%  Temperature: 23.10°C', dht, { Humidity: '%', Temperature: '°C' }],
  [latin1('Humidity: 45.00%  Temperature: 23.10\xb0C'), dht, { Humidity: '%', Temperature: '°C' }],
  ['Humidity: 45.00 %\tTemperature: 23.10 *C', dht, { Humidity: '%', Temperature: '°C' }],
  ['Humidity: 45 % Temperature: 23.1 C', dht, { Humidity: '%', Temperature: 'C' }],
  [
    'Temperature: 23.10°C 73.58°F  Heat index: 22.65°C',
    { Temperature: 23.1, 'Temperature (°F)': 73.58, 'Heat index': 22.65 },
    { Temperature: '°C', 'Temperature (°F)': '°F', 'Heat index': '°C' },
  ],
  ['Soil moisture: 512', { 'Soil moisture': 512 }],
  ['Temp: 23 Soil moisture: 512', { Temp: 23, 'Soil moisture': 512 }],
  ['Approx. Altitude = -12.5 m', { 'Approx. Altitude': -12.5 }, { 'Approx. Altitude': 'm' }],
  ['PM2.5: 12 ug/m3, CO2: 415ppm', { 'PM2.5': 12, CO2: 415 }, { 'PM2.5': 'ug/m3', CO2: 'ppm' }],
  ['Température: 21,5 °C', { Température: 21.5 }, { Température: '°C' }],
  ['A0:512 A1:7', { A0: 512, A1: 7 }],
  ['Sensor 1: 5  Sensor 2: 6', { 'Sensor 1': 5, 'Sensor 2': 6 }],
  ['id=007,mac=A4:CF:12:0B,at=12:30:05,v=-1.5e-3', { id: '007', mac: 'A4:CF:12:0B', at: '12:30:05', v: -0.0015 }],
  ['Time: 2027-01-02 12:30:05, MAC: A4:CF:12, T: 5', { Time: '2027-01-02 12:30:05', MAC: 'A4:CF:12', T: 5 }],
  ['id=12345678901234567890 tag=12AB', { id: '12345678901234567890', tag: '12AB' }],
  ['t=nan,h=,on=true,msg="a, b=c"', { t: null, h: null, on: true, msg: 'a, b=c' }],
  ['t=21,5;rh=40,2', { t: 21.5, rh: 40.2 }],
  ['p=1.013,25;t=5', { p: 1013.25, t: 5 }],
  ['pos=10,20,t=5', { pos: [10, 20], t: 5 }],
  ['acc=1,2,3', { acc: [1, 2, 3] }],
  ['Accel: x=1 y=2 Gyro: x=3 y=4', { Accel: { x: 1, y: 2 }, Gyro: { x: 3, y: 4 } }],
  ['t=1 t=2', { t: 1, t_2: 2 }],
  ['Status: OK', { Status: 'OK' }],
  ['T:21.5 H:40', { T: 21.5, H: 40 }],
  ['T:21,5 H:40,2', { T: 21.5, H: 40.2 }],
  ['12:30:05 temp=21.5 rh=40', { ...climate, time: '12:30:05' }],
  ['2027-01-02T12:30:05Z,temp=21.5,rh=40', { ...climate, time: '2027-01-02T12:30:05Z' }],
  ['[  512] temp: 21.5', { temp: 21.5, time: 512 }],
  ['61250 temp=21.5', { temp: 21.5, time: 61250 }],
  [
    'Air: 21.5 degrees C Wet: 40% rH Gas: 5Ohms',
    { Air: 21.5, Wet: 40, Gas: 5 },
    { Air: 'degrees C', Wet: '% rH', Gas: 'Ohms' },
  ],
  ["T= 21.5 'C RH= 40 %RH", { T: 21.5, RH: 40 }, { T: '°C', RH: '%RH' }],
  ['Range: 12cm.', { Range: 12 }, { Range: 'cm' }],
  ['Cell: 3.7V (85%)', { Cell: 3.7, 'Cell (%)': 85 }, { Cell: 'V', 'Cell (%)': '%' }],
  ['Air: 20C / 68F', { Air: 20, 'Air (F)': 68 }, { Air: 'C', 'Air (F)': 'F' }],
  ['temp -> 21.5', { temp: 21.5 }],
  ['温度：21.5℃，湿度：40%', { 温度: 21.5, 湿度: 40 }, { 温度: '℃', 湿度: '%' }],
  ['uid=04 12 34 56', { uid: '04 12 34 56' }],
  ['p=1,013.25', { p: 1013.25 }],
  ['Received: {"t":21.5}', { Received: { t: 21.5 } }],
  ['21.5,40;', [21.5, 40]],
  ['pos=10,05,t=5', { pos: [10, 5], t: 5 }],
  ['1.013,25;', [1013.25]],
  ['<7,56,45>', [7, 56, 45]],
  ['Luft: 21,5 °C Feuchte: 40,2 %', { Luft: 21.5, Feuchte: 40.2 }, { Luft: '°C', Feuchte: '%' }],
  ['a=1,2nd=5', { a: 1, '2nd': 5 }],
  ['512', 512],
  ['  +4.876 ', 4.876],
  ['7,56,45', [7, 56, 45]],
  ['7, 56, 45,', [7, 56, 45]],
  ['7\t56\t45', [7, 56, 45]],
  ['7 56  45', [7, 56, 45]],
  ['(7, 56.5)', [7, 56.5]],
  ['7,,45', [7, null, 45]],
  ['21,5;40,2', [21.5, 40.2]],
  ['21,5 40,2', [21.5, 40.2]],
  ['"21,5","40,2"', [21.5, 40.2]],
  ['21,5', [21, 5]],
  ['2027-01-02 12:30:05,21.5,OK', ['2027-01-02 12:30:05', 21.5, 'OK']],
  ['\x1b[0;32mI (5123) app: temp=21.5 rh=40\x1b[0m', climate],
  ['\x02temp=21.5 rh=40\x03', climate],
  ['-   12.34 g', { value: -12.34, unit: 'g' }],
  ['ST,+00012.34  g', { value: 12.34, unit: 'g', stable: true }],
  ['US,GS,-  1.250kg', { value: -1.25, unit: 'kg', stable: false, type: 'gross' }],
  ['S D    100.00 g', { value: 100, unit: 'g', stable: false }],
  ['S S    100.00 g', { value: 100, unit: 'g', stable: true }],
  ['  12,34 oz ?', { value: 12.34, unit: 'oz', stable: false }],
  ['OL,+9999999E+19', { overload: true }],
  ...[
    'DHT22 test!',
    'Error: no sensor found',
    'Found 3 devices, 2 missing',
    'Hello, world',
    'Motion detected',
    '3 errors',
    '+CSQ: 20,99',
    '12:30:05 Error: no sensor found',
    'http://host/?a=1',
    '12:30:05',
    'A4:CF:12:0B',
    '[INFO] starting',
    'Readings:',
    '温度传感器',
  ].map((line) => [line, line]),
];

for (const [line, data, units = {}] of LINES) {
  test(`the line ${JSON.stringify(line.toString())}`, async () => {
    const found = await decodeSplit(Buffer.concat([Buffer.from(line), latin1('\r\n')]), {}, 3);
    assert.equal([found.data, found.units, found.rejected], [[data], units, []]);
  });
}

test('JSON keeps its digits', async () => {
  const { texts } = await decodeSplit('{"id":12345678901234567890}\n{"id":12345678901234567891,"t":nan}\n');
  assert.equal(texts, ['{"id":12345678901234567890}', '{"id":12345678901234567891,"t":null}']);
});

test('JSON that is broken is rejected, not read as something else', async () => {
  const { data, rejected } = await decode(`{"t":1}\n{"t":21.5,"h":4\n${'['.repeat(100)}${']'.repeat(100)}\n`);
  assert.equal([data, rejected], [[{ t: 1 }], ['invalid-json', 'too-deep']]);
});

test('lines end in LF, CRLF or CR, and blank ones are skipped', async () => {
  const { data, rejected } = await decodeSplit('a=1\n\nb=2\r\n \r\nc=3\r\r,,\n4\n');
  assert.equal([data, rejected], [[{ a: 1 }, { b: 2 }, { c: 3 }, 4], []]);
});

test('a comma with two meanings is named, and decimal settles it', async () => {
  assert.match((await decode('count=1,234\n')).details[0], /"1,234".*Set decimal/);
  assert.equal((await decode('xy=100,200.5\n')).rejected, ['ambiguous']);
  assert.equal((await decode('21,5\ncount=1,234\n', { decimal: ',' })).data, [21.5, { count: 1.234 }]);
  assert.equal((await decode('xy=10,20\n', { decimal: '.' })).data, [{ xy: [10, 20] }]);
});

test('a header names the columns, and may repeat', async () => {
  for (const rows of [
    'temp,rh\n21.5,40\n',
    'temp;rh\r\n\r\n21,5;40\r\n',
    '\ufeff"temp"\t"rh"\n21.5\t40\n',
    'temp rh\n21.5 40\n',
    'temp,\trh\n21.5,\t40\n',
    'temp,rh\n21.5°C,40 %\n',
    '# temp, rh,\n21.5, 40,\n',
  ]) {
    assert.equal((await decodeSplit(rows + rows)).data, [climate, climate], rows);
  }
});

test('a title above the header goes to the log, also when the board restarts', async () => {
  for (const titles of [['Weather station, shed'], ['Shed,North'], ['Logger v2', '---------']]) {
    const input = `${titles.join('\n')}\ntemp,rh\n21.5,40\n`.repeat(2);
    for (const format of ['auto', 'csv']) {
      const { data, logs, rejected } = await decodeSplit(input, { format }, 10);
      assert.equal([data, logs, rejected], [[climate, climate], [...titles, ...titles], []]);
    }
  }
});

test('first lines that no table follows are readings, in order and with their own times', async () => {
  const { data, times } = await decode(
    ['Soil probe test!\n', 'Starting\n', 'a=1\n'],
    { format: 'auto', idle_gap: '1s' },
    500,
  );
  assert.equal(
    [data, times.map((ms) => ms - times[0])],
    [
      ['Soil probe test!', 'Starting', { a: 1 }],
      [0, 500, 1000],
    ],
  );
});

test('names may be abbreviated, and a greeting is no header', async () => {
  assert.equal((await decode('Temp.,Hum.\n21.5,40\n')).data, [{ 'Temp.': 21.5, 'Hum.': 40 }]);
  assert.equal((await decode('init done, ready\n21.5,40\n')).data, ['init done, ready', [21.5, 40]]);
});

test('a header still counts when the first row is a minute away', async () => {
  const { data } = await decode(['Logger\nt (°C),rh\n', '21.5,40\n'], {}, 60_000);
  assert.equal(data, [{ 't (°C)': 21.5, rh: 40 }]);
});

test('columns names them too, and wins over a header', async () => {
  assert.equal((await decodeSplit('T,H\n21.5,40\n21.5 40\n', { columns: ['temp', 'rh'] })).data, [climate, climate]);
});

test("a header's separator holds for its rows, and a row of units names them", async () => {
  const { data, units } = await decodeSplit('note,temp,rh\n-,°C,(%)\na;b\tc,21.5,40\n');
  assert.equal([data, units], [[{ note: 'a;b\tc', ...climate }], { temp: '°C', rh: '%' }]);
  assert.equal((await decode('temp,rh\n21.5,40\n21,5;40\n')).data, [climate, climate]);
});

test('a message between rows does not rename the columns', async () => {
  const { data } = await decode('temp,rh\n21.5,40\nSensor lost, retrying\n21.5,40\nERROR,timeout\n21.5,40\n');
  assert.equal(data, [climate, 'Sensor lost, retrying', climate, 'ERROR,timeout', climate]);
});

test('a sentence with a quantity in it is no row', async () => {
  assert.equal((await decode('temp,rh\n21.5,40\nSupply is low, 3 V\n')).data, [climate, 'Supply is low, 3 V']);
});

test('other shapes are still read once there is a header', async () => {
  const { data } = await decode('state,mass\nST,12.5\nST,+00012.34  g\na=1\n');
  assert.equal(data, [{ state: 'ST', mass: 12.5 }, { value: 12.34, unit: 'g', stable: true }, { a: 1 }]);
});

test('a row of another width is rejected, with the cause', async () => {
  const { data, details } = await decode('temp,rh\n21.5,40\n21,5,40\n21.5\n');
  assert.equal([data, details.length], [[climate], 2]);
  assert.match(details[0], /3 values for the 2 columns.*decimal/);
});

test("a board's chatter goes to the log", async () => {
  const chatter = [
    'ets Jul 29 2019 12:21:46',
    'rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)',
    'configsip: 0, SPIWP:0xee',
    'clk_drv:0x00,q_drv:0x00,d_drv:0x00',
    'mode:DIO, clock div:2',
    'load:0x3fff0030,len:6644',
    'entry 0x400805e4',
    'I (29) boot: chip revision: 3',
    'I (208) cpu_start: cpu freq: 160000000',
    'I (250) heap_init: At 3FFAE6E0 len 00001920 (6 KiB): DRAM',
    'W (300) app: sensor is warming up',
    '[  1234][E][Wire.cpp:499] requestFrom(): Error 263',
    'DEBUG free=1200',
  ];
  const { data, logs } = await decode(`${chatter.join('\r\n')}\r\nmode:auto t:1\r\n`, { ignore_lines: '^DEBUG' });
  assert.equal([data, logs], [[{ mode: 'auto', t: 1 }], chatter]);
});

test('each named format takes only its own shape', async () => {
  const input = '{"t":1}\nt=2\n3,4\nhello\n';
  const expected = { json: [{ t: 1 }], keyvalue: [{ t: 2 }], csv: [[3, 4]], text: input.trim().split('\n') };
  for (const [format, data] of Object.entries(expected)) {
    const found = await decodeSplit(input, { format });
    assert.equal([found.data, found.rejected.length], [data, 4 - data.length]);
  }
});

test('text gives the exact string', async () => {
  const codes = ['12E3', ' 007 ', '[)>\x1e06\x1dP123\x1e\x04'];
  assert.equal((await decodeSplit(`${codes.join('\r')}\r`, { format: 'text' })).data, codes);
});

test("a pattern's named groups become fields", async () => {
  const { data, rejected } = await decodeSplit('T+21.5/H40 A\nbusy\n', {
    pattern: 'T(?<temp>.+)/H(?P<rh>\\d+) (?<zone>.)',
  });
  assert.equal([data, rejected], [[{ ...climate, zone: 'A' }], ['no-match']]);
});

test('delimiter and idle_gap end a frame in every text format', async () => {
  const frames = { auto: ['a=1', { a: 1 }], json: ['{"a":1}', { a: 1 }], csv: ['1,2', [1, 2]], text: ['1', '1'] };
  for (const [format, [frame, data]] of Object.entries({ ...frames, keyvalue: frames.auto })) {
    assert.equal((await decodeSplit(`${frame}<>${frame}<>`, { format, delimiter: '<>' })).data, [data, data]);
    assert.equal((await decode([frame, frame], { format, idle_gap: '50ms' }, 60)).data, [data, data]);
  }
  assert.equal((await decode(['1', '2', '3'], { idle_gap: '50ms' }, 40)).data, [123]);
});

test('noise at power-up is one rejection', async () => {
  for (const format of ['auto', 'keyvalue']) {
    const { data, rejected } = await decodeSplit(latin1('\xff\x00\xf8p=9\r\ntemp=21.5\r\n'), { format });
    assert.equal([data, rejected], [[{ temp: 21.5 }], ['noise']]);
  }
});

test('a line with control bytes, or mostly high ones, is noise', async () => {
  const { data, rejected } = await decode(latin1('temp=21.5\nt=2\x011\nt=3\n\xe6\xfe\xf8x\nt=4\n'));
  assert.equal(
    [data, rejected],
    [
      [{ temp: 21.5 }, { t: 3 }, { t: 4 }],
      ['noise', 'noise'],
    ],
  );
});

for (const [first, rest, data] of [
  ['mp=21.5,rh=40\n', 'temp=22,rh=41\n', [{ temp: 22, rh: 41 }]],
  ['temp=21.5,rh=40\n', 'temp=22,rh=41\n', [climate, { temp: 22, rh: 41 }]],
  ['2500 t=1\n', '13500 t=2\n', [{ t: 2, time: 13500 }]],
  ['1.5,40\n', '22,41\n', [[22, 41]]],
  ['{"b":1}}\n', '{"a":{"b":2}}\n', [{ a: { b: 2 } }]],
  ['{"t":21.5}\n', '', [{ t: 21.5 }]],
  ['temp,rh\n', '21.5,40\n', [climate]],
  ['\n', '512\n', [512]],
]) {
  test(`after a gap, ${JSON.stringify(first)} is kept only if it shows that it is whole`, async () => {
    const device = await openDecoder();
    device.decoder.gap();
    device.push(first);
    await device.clock.advance(2000);
    device.push(rest);
    await device.clock.advance(5000);
    assert.equal(device.data, data);
  });
}

test('the halves of a line on either side of a gap are never joined', async () => {
  for (const format of ['auto', 'json']) {
    const device = await openDecoder({ format });
    device.push('{"t":2');
    device.decoder.gap();
    device.push('5}\n{"t":21.5}\n');
    await device.clock.advance(5000);
    assert.equal(device.data, [{ t: 21.5 }]);
  }
});

test('megabytes with no line end are dropped and counted, and the next line is read', async () => {
  for (const keys of [{}, { format: 'keyvalue' }, { format: 'keyvalue', delimiter: '\r\n' }]) {
    const flood = Array(500).fill(Buffer.alloc(4096, 'x'));
    const { data, rejected } = await decode([...flood, '\r\nt=1\r\n'], keys, 1);
    assert.equal([data, rejected], [[{ t: 1 }], ['too-long']]);
  }
});

test('odd field names are harmless', async () => {
  const { texts } = await decode('__proto__=1,a/#=2,constructor=3\n{"a\\tb":1}\n__proto__,b\n1,2\n');
  assert.equal(texts, ['{"__proto__":1,"a/#":2,"constructor":3}', '{"a\\tb":1}', '{"__proto__":1,"b":2}']);
});

test('a whole number that a double cannot hold stays text in a list, and before a unit', async () => {
  for (const line of ['ids=1 9007199254740993', 'n=9007199254740993 Wh', 'ST,+9007199254740993 g']) {
    assert.match((await decode(`${line}\n`)).texts[0], '9007199254740993');
  }
});

test.run();
