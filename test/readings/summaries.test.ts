import * as assert from 'uvu/assert';
import { parseConfig } from '../../src/app/config/load.ts';
import { range } from '../support/board.ts';
import { SimulatedClock } from '../support/clock.ts';
import { Cloud } from '../support/cloud.ts';
import { watched, watchedGateway } from '../support/derived.ts';
import { refusalOf } from '../support/shaping.ts';
import { test } from '../support/suite.ts';

const START_MS = Date.UTC(2027, 0, 1);
const MINUTE = { name: 'minute', every: '1m' };
const start = (keys = {}, options?) => watchedGateway({ summary: { ...MINUTE, ...keys } }, options);
const countsOf = (board) => board.summaries().map(({ data }) => data.count);

/** The `data` of the one window that holds these payloads, as text. */
async function dataOf(payloads, keys = {}) {
  const board = await start(keys);
  for (const payload of payloads) board.send('dev/tank/up', payload);
  await board.clock.advance(61_000);
  return /"data":(.*)\}$/.exec(board.seen[0][1])[1];
}

test('a window starts at a multiple of every, and closes on time; an empty one publishes nothing', async () => {
  const board = await start();
  await board.feed([{ level: 0.1 }, { level: 0.2 }, { level: 0.6 }], 19_000);
  assert.equal(board.seen, []);
  await board.clock.advance(3100);
  const [{ ts, data }] = board.summaries();
  assert.equal([board.seen[0][0], ts], ['dev/tank/summary/minute', START_MS]);
  assert.equal(data, { count: 3, level_min: 0.1, level_avg: 0.3, level_max: 0.6 });
  await board.clock.advance(60_000);
  const { writes } = board.disk.totals;
  await board.clock.advance(600_000);
  assert.equal([board.seen.length, board.disk.totals.writes], [1, writes]);
});

test("each topic has its own window, with the reading's id", async () => {
  const board = await watchedGateway({ summary: [MINUTE, { name: 'z', of: 'zigbee/#', every: '1m' }] });
  for (const topic of ['dev/a/up', 'dev/a/up/main', 'zigbee/hall/door']) board.send(topic, '1');
  await board.clock.advance(61_000);
  assert.equal(board.seen.map(([topic]) => topic).sort(), [
    'dev/a/summary/minute',
    'dev/a/summary/minute/main',
    'dev/zigbee/summary/z/hall/door',
  ]);
});

for (const [name, payloads, keys, expected] of [
  [
    'stats, and their exceptions',
    ['{"a":1,"kwh":7,"x":1}', '{"x":1,"kwh":8,"a":0.1}'],
    { stats: ['first', 'SUM'], fields: { kwh: 'last', x: [] } },
    '{"count":2,"a_first":1,"a_sum":1.1,"kwh_last":8}',
  ],
  [
    'what is not a number gives its last value',
    ['{"mode":"on","ok":true,"n":null,"sim":89441000301234567891}', '{"mode":"off","ok":null}'],
    {},
    '{"count":2,"mode":"off","ok":true,"n":null,"sim":89441000301234567891}',
  ],
  [
    "a balance's units and types are not mixed",
    ['"value":100,"unit":"g"', '"value":3.53,"unit":"oz"', '"value":102,"unit":"g"'].map(
      (one) => `{${one},"type":"net"}`,
    ),
    { fields: { value: 'avg' } },
    '{"count":3,"value_avg":101,"value (net, oz)_avg":3.53,"unit":"g","type":"net"}',
  ],
  ['a null is not a zero', ['{"a":4}', '{"a":null}', '{}'], { stats: 'avg' }, '{"count":3,"a_avg":4}'],
  ['a number that is sometimes text', ['{"a":4}', '{"a":"err"}'], { stats: 'max' }, '{"count":2,"a_max":4,"a":"err"}'],
  ['nested fields', ['{"g":{"lat":1},"c":[2]}'], { stats: 'max' }, '{"count":1,"g.lat_max":1,"c.0_max":2}'],
  ['a bare number, and text', ['3', 'warming up'], { stats: 'max' }, '{"count":2,"value_max":3,"value":"warming up"}'],
  [
    'a field never hides the count',
    ['{"count":"x","__proto__":1}'],
    { stats: 'max' },
    '{"count":1,"__proto___max":1,"count_last":"x"}',
  ],
  ['a sum that overflows', ['1e308', '1e308'], { stats: 'sum' }, '{"count":2,"value_sum":null}'],
]) {
  test(name, async () => assert.is(await dataOf(payloads, keys), expected));
}

test('too many topics close windows early, and too many fields are counted', async () => {
  const board = await start();
  board.read(Object.fromEntries(Array.from({ length: 300 }, (_, i) => [`f${i}`, i])));
  for (let i = 0; i < 1500; i++) board.read(1, `d${i}`);
  await board.clock.advance(1000);
  const [{ windows, skipped }] = board.status().summaries;
  assert.equal([windows, skipped], [1024, { 'too-many-fields': 44 }]);
  await board.clock.advance(61_000);
  assert.is(board.seen.length, 1501);
});

test('one topic too many costs only its own windows, and shows as a problem while it lasts', async () => {
  const board = await start();
  for (let round = 0; round < 3; round++) for (let i = 0; i < 1025; i++) board.read(1, `d${i}`);
  await board.clock.advance(61_000);
  assert.equal(countsOf(board), [1, 1, 1, ...Array(1024).fill(3)]);
  assert.match(board.status().summaries[0].problem, 'some windows close early');
  await board.clock.advance(61_000);
  assert.is(board.status().summaries[0].problem, undefined);
});

test('many summaries share their room equally, and each still counts every reading', async () => {
  const quiet = { ...MINUTE, name: 'quiet', of: 'dev/tank/up' };
  const board = await watchedGateway({ summary: [quiet, ...range(0, 15).map((i) => ({ ...MINUTE, name: `s${i}` }))] });
  const wide = Object.fromEntries(range(0, 100).map((i) => [`f${i}`, i]));
  for (const i of range(0, 60)) board.read(wide, `d${i}`);
  await board.feed([1, 2]);
  const { summaries } = await board.until((status) => status.summaries.every(({ pending }) => pending === 0));
  assert.is(summaries[0].problem, undefined);
  assert.match(summaries[1].problem, 'fewer summaries');
  // A window of 100 fields counts for 6.8 KB, and a sixteenth of 2 MB holds 19 of them. The tank's is the other.
  assert.equal([...new Set(summaries.slice(1).map(({ windows }) => windows))], [20]);
  await board.clock.advance(62_000);
  assert.is(
    countsOf(board).reduce((sum, count) => sum + count),
    2 + 15 * 62,
  );
});

test('while the disk stalls, closed windows that wait are bounded by their size too', async () => {
  const board = await start({ stats: ['min', 'avg', 'max', 'first', 'last', 'sum'] });
  const wide = Object.fromEntries(range(0, 256).map((i) => [`f${i}`, 1000.25]));
  board.disk.stall();
  for (const i of range(0, 100)) board.read(wide, `d${i}`);
  await board.clock.advance(1000);
  const [{ counted, pending }] = board.status().summaries;
  assert.ok(pending > 40 && counted + pending === 100, `${pending} wait`);
});

test('a window goes on across a power cut, a clock that is set soon after it, and a reload', async () => {
  let board = await start();
  await board.feed([1, 2], 2000);
  board = watched(
    await board.powerCut({}, ({ clock }) =>
      Object.assign(clock, { trusted: false, wallOffsetMs: clock.wallOffsetMs - 9e6 }),
    ),
  );
  await board.feed([3], 5000);
  Object.assign(board.clock, { trusted: true, wallOffsetMs: board.clock.wallOffsetMs + 9e6 });
  await board.feed([4], 2000);
  await board.reload({ summary: { ...MINUTE, stats: 'sum' } });
  await board.clock.advance(60_000);
  assert.equal(
    board.summaries().map(({ ts, data }) => [ts, data]),
    [[START_MS, { count: 4, value_sum: 10 }]],
  );
});

test('a window closes even if the next boot has an earlier date', async () => {
  const first = await start();
  await first.feed([1], 2000);
  const board = watched(await first.powerCut({}, ({ clock }) => (clock.wallOffsetMs -= 86400_000)));
  await board.clock.advance(61_000);
  assert.equal(countsOf(board), [1]);
});

test('with a clock that is never set, summaries go out marked unsynced', async () => {
  const board = await start({}, { clock: Object.assign(new SimulatedClock(), { trusted: false }) });
  await board.feed([1, 2, 3, 4], 30_000);
  await board.clock.advance(2000);
  assert.equal(countsOf(board), [2, 2]);
  assert.is(board.summaries()[0].clock, 'unsynced');
});

test('a summary that left the config catches up in whole windows, or can be forgotten', async () => {
  const board = await start();
  await board.reload({});
  await board.feed([1, 2, 3, 4], 30_000);
  assert.match(board.status().warnings[0], '4 messages wait for it');
  await board.reload({ summary: MINUTE });
  await board.clock.advance(2000);
  assert.equal(countsOf(board), [2, 2]);
  await board.reload({});
  assert.match(await board.command('summary-forget', { name: 'minute' }), 'summary minute is forgotten');
});

test('summaries still go out when the disk has failed', async () => {
  const board = await start();
  board.disk.failure = 'EROFS';
  await board.feed([1, 2, 3, 4], 30_000);
  await board.clock.advance(20_000);
  assert.equal(countsOf(board), [2, 2]);
});

test('a long window does not fill a small journal, and a full one only delays a summary', async () => {
  const storage = { max_size: '1MB', when_full: 'refuse' };
  const config = { storage, summary: { ...MINUTE, every: '1h', stats: [] } };
  const board = await watchedGateway(config, { clouds: { cloud: new Cloud() }, isOffline: true });
  const reading = { pad: 'x'.repeat(20_000) };
  await board.feed(Array(200).fill(reading));
  assert.is(board.status().summaries[0].counted, 200);
  await board.reload({ ...config, upstream: { url: 'mqtt://cloud' } });
  await board.feed(Array(100).fill(reading));
  await board.clock.advance(3600_000);
  assert.equal([board.seen, board.status().summaries[0].problem], [[], 'it cannot publish: storage is full']);
  board.link.failure = undefined;
  const { summaries } = await board.until(({ summaries }) => summaries[0].published === 1);
  await board.clock.advance(100);
  assert.equal([countsOf(board), summaries[0].problem], [[summaries[0].counted], undefined]);
});

test("an upstream's default out takes summaries and alarms only if the config has them", () => {
  const outOf = (more, keys = {}) =>
    parseConfig({ upstream: { url: 'mqtt://c', ...keys }, ...more }, {}).upstream[0].out;
  assert.equal(outOf({ summary: MINUTE }), [...outOf({}), 'dev/+/summary/#']);
  assert.equal(outOf({ rule: [{ name: 'r', on: 'a', when: 'x' }] }), [...outOf({}), 'dev/+/alarm/#']);
  assert.equal(outOf({ summary: MINUTE }, { out: 'a' }), ['a']);
});

test('check names what is wrong with a summary', () => {
  assert.match(refusalOf({ summary: { ...MINUTE, of: 'dev/#' } }), 'matches more than readings');
  assert.match(refusalOf({ summary: { ...MINUTE, stats: ['mean'] } }), 'is "mean", but must be one of "min", "avg"');
  assert.match(refusalOf({ summary: { name: 's' } }), 'summary "s": every is missing');
  assert.match(refusalOf({ summary: [MINUTE, MINUTE] }), 'summary.name "minute" is given twice');
});

test.run();
