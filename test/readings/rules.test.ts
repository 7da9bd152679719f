/* oxlint-disable unicorn/no-thenable -- `then` is a config key. */
import * as assert from 'uvu/assert';
import { healthReport } from '../../src/api/metrics.ts';
import { statusFor } from '../../src/api/rights.ts';
import { parseConfig } from '../../src/app/config/load.ts';
import { Message } from '../../src/base/message.ts';
import { configWarnings } from '../../src/cli/check.ts';
import { CatchUp } from '../../src/forward/catch-up.ts';
import { NetworkPeers } from '../../src/protocols/forward/network-peers.ts';
import { CommandQueue } from '../../src/readings/commands/queue.ts';
import { Frame, readMessage } from '../../src/wire/forward/frame.ts';
import { range } from '../support/board.ts';
import { watched, watchedGateway } from '../support/derived.ts';
import { encode, hello, numbered } from '../support/forward.ts';
import { refusalOf } from '../support/shaping.ts';
import { test } from '../support/suite.ts';

const say = (payload) => ({ topic: 'out/pump', payload });
const HIGH = { name: 'high', on: 'dev/tank/up', when: 'level > 4', then: say('ON'), else: say('OFF') };
const start = (keys = {}) => watchedGateway({ rule: { ...HIGH, ...keys } });
const levels = (...values) => values.map((level) => ({ level }));

test('a rule acts on each change, and retains its alarm with the reading', async () => {
  const board = await start();
  const ts = board.clock.wallMs() + 100;
  await board.feed(levels(1, 5, 6, 2, 1));
  assert.equal(
    [board.actions(), board.states()],
    [
      ['ON', 'OFF'],
      ['raised', 'cleared'],
    ],
  );
  assert.equal(board.seen[1], ['dev/tank/alarm/high', `{"state":"raised","ts":${ts},"data":{"level":5}}`]);
  assert.equal(board.retained(), ['dev/tank/alarm/high']);
});

test('clear gives hysteresis, and a null changes nothing', async () => {
  const board = await start({ clear: 'level < 3' });
  await board.feed(levels(5, 3.5, null, 'err', 5));
  assert.equal([board.states(), board.status().rules[0].nulls], [['raised'], 2]);
  await board.feed(levels(2, 3.5, null));
  assert.equal(board.actions(), ['ON', 'OFF']);
});

test('while both conditions hold, the alarm stays raised', async () => {
  const board = await start({ clear: 'reset' });
  await board.feed([{ level: 5 }, { level: 5, reset: 1 }, { level: 1 }]);
  assert.equal(board.states(), ['raised']);
  await board.feed([{ reset: 1 }]);
  assert.equal(board.states(), ['raised', 'cleared']);
});

for (const trusted of [true, false]) {
  test(`a rule acts on a summary while the clock is ${trusted ? 'set' : 'not set'}`, async () => {
    const rule = { ...HIGH, on: 'dev/tank/summary/minute', when: 'level_avg > 4' };
    const board = await watchedGateway({ rule, summary: { name: 'minute', every: '1m' } });
    board.clock.trusted = trusted;
    await board.feed(levels(5, 5, 1, 1), 61_000);
    assert.equal([board.actions(), board.status().rules[0].skipped], [['ON', 'OFF'], {}]);
  });
}

test('for needs an unbroken run, but no further reading', async () => {
  const board = await start({ for: '10s', then: say('{data.level}') });
  await board.feed(levels(5, 5, 1, 5, 6), 4000);
  assert.equal(board.seen, []);
  await board.clock.advance(2100);
  assert.equal(board.actions(), ['6']);
});

for (const [name, on_stale, after, states, actions] of [
  ['then undoes on_stale', say('SAFE'), 5, ['raised', 'stale', 'raised'], ['ON', 'SAFE', 'ON']],
  ['the same event has no second action', undefined, 5, ['raised', 'stale', 'raised'], ['ON']],
  ['an alarm that was raised clears', undefined, 1, ['raised', 'stale', 'cleared'], ['ON', 'OFF']],
]) {
  test(`after stale, ${name}`, async () => {
    const board = await start({ stale: '30s', on_stale });
    await board.feed(levels(5, 5, null, null), 20_000);
    await board.feed(levels(after));
    assert.equal([board.states(), board.actions()], [states, actions]);
  });
}

test('a device that sends nothing from the start becomes stale, also under a wildcard', async () => {
  const rule = [HIGH, { ...HIGH, name: 'any', on: 'dev/+/up' }].map((one) => ({ ...one, stale: '30s' }));
  const first = await watchedGateway({ rule });
  await first.feed(levels(1), 100, 'well');
  const board = watched(await first.powerCut());
  await board.clock.advance(31_000);
  assert.equal(
    board.status().alarms.map(({ topic, state }) => `${topic} ${state}`),
    ['dev/tank/alarm/high stale', 'dev/well/alarm/any stale'],
  );
  await board.feed(levels(1), 100, 'well');
  assert.equal([board.states().at(-1), board.actions()], ['cleared', []]);
});

test('latest reads another topic, and is null until that has sent or once it is stale', async () => {
  const board = await start({ when: 'level > latest("limit", "value")', stale: '30s' });
  await board.feed(levels(5));
  board.send('limit', '4');
  await board.feed(levels(5, 5), 20_000);
  await board.feed(levels(1));
  assert.equal([board.states(), board.status().rules[0].nulls], [['raised'], 2]);
});

test('each topic has its own state, and the action names it', async () => {
  const board = await start({
    on: 'dev/+/up/#',
    when: 'value == "open"',
    then: { topic: 'out/{device}', payload: { id: '{2}' } },
  });
  for (const topic of ['dev/a/up/door', 'dev/b/up/hatch', 'dev/a/up/door']) board.send(topic, 'open');
  await board.clock.advance(100);
  assert.equal(board.retained(), ['dev/a/alarm/high/door', 'dev/b/alarm/high/hatch']);
  assert.equal(board.actions(), ['{"id":"door"}', '{"id":"hatch"}']);
});

test('the state outlasts a reload and a restart, and goes with the rule', async () => {
  const first = await start();
  await first.feed(levels(5));
  await first.reload({ rule: { ...HIGH, when: 'level > 3' } });
  await first.feed(levels(5));
  const board = watched(await first.restart());
  await board.feed(levels(5, 1, 5));
  assert.equal([first.actions(), board.actions(), board.status().ok], [['ON'], ['OFF', 'ON'], true]);
  const bare = watched(await board.restart({ document: {} }));
  assert.equal([bare.retained(), bare.status().alarms], [[], []]);
});

test('a reading that is not live is skipped', async () => {
  const board = await start();
  const link = board.broker.connect({ clientId: 'peer', trusted: true });
  const sample = board.read({ level: 5 }, 'other');
  for (const mark of [{ isLate: true }, { isTimeEstimated: true }, { monotonicMs: sample.monotonicMs }]) {
    await board.clock.advance(15_000);
    const message = Object.assign(Message.of('dev/tank/up', '{"level":5}'), { form: sample.form });
    message.stamp(board.clock);
    link.publish(Object.assign(message, mark));
  }
  await board.clock.advance(100);
  assert.equal([board.seen, board.status().rules[0].skipped], [[], { 'not-live': 3 }]);
});

test("a peer's queued frames are late: a resent one, and those right behind it", () => {
  const catchUp = new CatchUp();
  const frames = [
    [0, false],
    [9000, true],
    [9010, false],
    [9100, false],
    [10_000, false],
    [10_010, true],
    [10_020, false],
  ];
  assert.equal(
    frames.map(([atMs, isResent]) => catchUp.isLate(atMs, isResent)),
    [false, true, true, true, false, true, false],
  );
  catchUp.start(20_000);
  assert.is(Array.from({ length: 100 }, (_, i) => catchUp.isLate(20_000 + 100 * i, false)).indexOf(false), 50);
});

test("a rule skips a forward peer's resent frame, and acts on its next live one", async () => {
  const board = await start();
  const transport = { layout: 'v3', isHeldUp: () => false, send: () => true };
  const session = new NetworkPeers(board, new Set()).open('tank', { clientId: 'tank' }, transport);
  session.join();
  for (const sent of [hello('tank'), numbered(1, '{"level":9}', { dup: true }), numbered(2, '{"level":5}')]) {
    const [bytes, frame] = [encode(sent), new Frame()];
    readMessage('v3', bytes, 0, bytes.length, frame);
    session.stamp(board.clock.nowMs);
    session.onFrame(frame);
    await board.clock.advance(1000);
  }
  assert.match(board.seen.at(-1)[1], '"data":{"level":5}');
});

test('rules that feed each other end at the hop limit', async () => {
  const echo = (name, to, words) => ({
    name,
    on: `out/${name}`,
    when: 'value == 1',
    then: { topic: `out/${to}`, payload: words[0] },
    else: { topic: `out/${to}`, payload: words[1] },
  });
  const board = await watchedGateway({ rule: [echo('a', 'b', [1, 0]), echo('b', 'a', [0, 1])] });
  board.send('out/a', '1');
  await board.clock.advance(1000);
  assert.equal([board.states().length, board.status().rules[0].skipped], [8, { 'too-many-hops': 1 }]);
});

test('an action that fails or expires shows in the status and the health report, until the next one', async () => {
  const board = await start({ then: { topic: 'dev/pump/down', payload: 'ON' }, else: say('{data.speed}') });
  await board.feed(levels(5));
  assert.match(board.status().problems[0], 'rule high: its action is a command to "pump", and there is no such device');
  await board.feed(levels(1));
  assert.match(board.status().problems[0], 'it has no {data.speed}');
  const link = board.broker.connect({ clientId: 'pump', trusted: true }, { deliver: (message) => queue.add(message) });
  const queue = new CommandQueue(board, 'pump', link, 60_000, () => {});
  await board.feed(levels(5));
  assert.ok(board.status().ok);
  await board.clock.advance(60_000);
  const { problems, rules, alarms } = healthReport(board.status());
  assert.equal(problems, ['rule high: its command to "pump" has the result "expired"']);
  assert.equal(rules[0].failed, { 'no-device': 1, template: 1, expired: 1 });
  assert.equal(alarms, [{ topic: 'dev/tank/alarm/high', state: 'raised' }]);
  assert.match(await board.command('metrics'), 'ferrule_rule_raised_alarms{rule="high"} 1\n');
});

test('a user sees only the alarms that they may read', async () => {
  const board = await start({ on: 'dev/+/up' });
  for (const device of ['a', 'b']) await board.feed(levels(5), 100, device);
  const { alarms, rules } = statusFor({ mayRead: (topic) => topic.startsWith('dev/b/') }, board.status());
  assert.equal([alarms.map(({ device }) => device), rules], [['b'], undefined]);
});

test('a stalled disk delays an action by a second, and the changes that wait are bounded', async () => {
  const board = await start();
  board.disk.stall();
  for (let i = 0; i < 1100; i++) board.read({ level: i % 2 === 0 ? 5 : 1 }, 'tank');
  await board.clock.advance(1000);
  assert.equal([board.actions().length, board.status().rules[0].skipped], [1024, { 'too-many-changes': 76 }]);
});

test('the changes that wait are bounded for all rules together, but a quiet rule still acts', async () => {
  const noisy = range(0, 10).map((i) => ({ name: `r${i}`, on: 'dev/noisy/up', when: 'level > 4' }));
  const board = await watchedGateway({ rule: [HIGH, ...noisy] });
  const flap = (count) =>
    range(0, count).map((i) => board.read({ level: i % 2 ? 1 : 5, pad: 'x'.repeat(4000) }, 'noisy'));
  const skipped = () => board.status().rules[1].skipped['too-many-changes'];
  flap(300);
  for (const level of [5, 1]) board.read({ level }, 'tank');
  await board.clock.advance(2000);
  const before = skipped();
  assert.equal([board.actions(), before > 100], [['ON', 'OFF'], true]);
  flap(100);
  assert.is(skipped(), before);
});

test('a rule watches a bounded number of topics, and says so', async () => {
  const board = await start({ on: 'dev/+/up' });
  for (let i = 0; i < 1030; i++) board.read({ level: 1 }, `d${i}`);
  const [{ skipped, problem }] = board.status().rules;
  assert.equal(skipped, { 'too-many-topics': 6 });
  assert.match(problem, 'over 1024 topics');
});

/** Ten rules on every device, with room for 3 MB of alarms. */
const CROWDED = {
  limits: { memory: '8MB' },
  rule: range(0, 10).map((i) => ({ ...HIGH, name: `r${i}`, on: 'dev/+/up', stale: '1m' })),
};
const LONG = { level: 1, pad: 'x'.repeat(3000) };
const tableMb = (board) => board.storage.context.memory.used.tables / 2 ** 20;

test('all rules share one bound on memory, and past it go on with the topics that they have', async () => {
  const board = await watchedGateway(CROWDED);
  for (const i of range(0, 200)) board.read(LONG, `d${i}`);
  assert.ok(tableMb(board) < 3.5);
  for (const { skipped, problem, evaluated } of board.status().rules) {
    assert.equal(skipped, { 'memory-full': 200 - evaluated });
    assert.match(problem, 'raise limits.memory');
  }
  await board.feed(levels(5), 100, 'd0');
  assert.is(board.actions().length, 10);
});

test('readings that grow past the bound on memory are evaluated, but not kept', async () => {
  const board = await watchedGateway(CROWDED);
  for (const data of [{ level: 1 }, LONG]) for (const i of range(0, 150)) board.read(data, `d${i}`);
  assert.ok(tableMb(board) < 4.5);
  await board.clock.advance(61_000);
  const dataOf = (device) => JSON.parse(board.seen.find(([topic]) => topic === `dev/${device}/alarm/r0`)[1]).data;
  assert.equal([dataOf('d0'), dataOf('d149'), board.states().length], [LONG, null, 1500]);
});

test('while other rules have filled the memory, a rule still finds its topics and keeps their readings', async () => {
  const pump = { name: 'pump', on: 'well/+', when: 'level > 4', for: '10s', then: say('{data.level}') };
  const board = await watchedGateway({ ...CROWDED, rule: [...CROWDED.rule, pump] });
  for (const data of [{ level: 1 }, LONG]) for (const i of range(0, 300)) board.read(data, `d${i}`);
  for (const i of range(0, 50)) board.send(`well/${i}`, '{"level":5}');
  await board.clock.advance(11_000);
  assert.equal(board.actions(), Array(50).fill('5'));
});

test('stored alarms open whole under a lower limit, and removed rules give their memory back', async () => {
  const before = await watchedGateway(CROWDED);
  for (const i of range(0, 150)) await before.feed(levels(5), 10, `d${i}`);
  const board = await before.restart({ document: { ...CROWDED, limits: { memory: '1MB' } } });
  assert.ok(board.status().rules.every(({ raised }) => raised === 150));
  await board.reload({});
  assert.ok(tableMb(board) < 0.001);
});

test("check warns of a filter that misses a device's polls", () => {
  const poll = { name: 'main', registers: { name: 'level', address: 0 } };
  const device = { name: 'tank', path: '/dev/null', baud: 9600, format: 'modbus', poll };
  assert.equal(configWarnings(parseConfig({ device, rule: HIGH }, {})), [
    'rule "high" reads dev/tank/up, but the readings are on dev/tank/up/main',
  ]);
});

test('check names what is wrong with a rule', () => {
  const refusal = (keys) => refusalOf({ rule: { ...HIGH, ...keys } });
  assert.match(refusal({ when: 'level = 4' }), 'rule "high": when is wrong at character 7');
  assert.match(refusal({ on: 'dev/tank/#' }), 'matches more than readings');
  assert.match(refusal({ on_stale: say('x') }), 'has on_stale but no stale');
  assert.match(refusal({ then: { topic: 'a' } }), 'then.payload is missing');
  assert.match(refusal({ then: say('{level}') }), 'write {data.level}');
});

test.run();
