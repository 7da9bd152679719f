/* oxlint-disable unicorn/no-thenable -- `then` is a config key. */
import * as assert from 'uvu/assert';
import { watched, watchedGateway } from '../support/derived.ts';
import { OWNER } from '../support/history.ts';
import { seeded } from '../support/random.ts';
import { test } from '../support/suite.ts';

const CONFIG = {
  summary: { name: 'minute', every: '1m' },
  rule: [
    {
      name: 'high',
      on: 'dev/+/up',
      when: 'level > 4',
      for: '10s',
      stale: '50s',
      then: { topic: 'out/pump', payload: 'ON' },
    },
    { name: 'mean', on: 'dev/+/summary/minute', when: 'level_avg > 4' },
  ],
};

async function tried(board, args) {
  const lines = [];
  const result = await board.finish(
    board.gateway.call('try', args, { ...OWNER, emit: (line) => lines.push(JSON.parse(line)) }),
  );
  return { ...result, lines };
}

/** Without what only the journal gives. */
const comparable = (topic, payload) => JSON.stringify([topic, payload.data ?? payload, payload.state, payload.ts]);

test('try prints what the gateway published, and changes nothing', async () => {
  const [board, random] = [await watchedGateway(CONFIG), seeded(1)];
  for (let i = 0; i < 60; i++) {
    await board.feed([{ level: random.int(1, 8) }], random.pick([1100, 7300, 7300, 61_700]), random.pick(['a', 'b']));
  }
  await board.clock.advance(120_000);
  const live = board.seen.map(([topic, text]) => comparable(topic, text === 'ON' ? text : JSON.parse(text))).sort();
  const { nextOffset } = board.journal;
  const { lines, readings } = await tried(board, {});
  assert.equal(lines.map(({ topic, payload }) => comparable(topic, payload)).sort(), live);
  assert.equal([readings, board.journal.nextOffset], [60, nextOffset]);
  for (const part of ['/summary/', '/alarm/high', '/alarm/mean', 'out/pump', 'stale']) assert.match(live.join(), part);
});

test('try takes other tables and a range of time, across a boot', async () => {
  const first = await watchedGateway({});
  await first.feed([{ level: 1 }, { level: 2 }], 10_000);
  await first.finish(first.storage.synced());
  const board = watched(await first.powerCut());
  await board.feed([{ level: 3 }, { level: 4 }], 10_000);
  const range = { from: board.clock.wallMs() - 35_000, to: board.clock.wallMs() - 15_000 };
  const { lines, rules } = await tried(board, {
    ...range,
    summary: { name: 'hour', every: '1h', stats: 'sum' },
    rule: { name: 'typo', on: 'dev/+/up', when: 'levle > 1' },
  });
  assert.equal(
    lines.map(({ topic, ts, payload }) => [topic, ts, payload.data]),
    [['dev/tank/summary/hour', Date.UTC(2027, 0, 1), { count: 2, level_sum: 5 }]],
  );
  assert.equal(rules, [{ name: 'typo', evaluated: 2, nulls: 2, problem: undefined }]);
  assert.match(await tried(board, {}).catch(({ message }) => message), 'no [[rule]] and no [[summary]]');
});

test('try keeps to the bound on memory, says so, and gives the memory back', async () => {
  const board = await watchedGateway({ limits: { memory: '1MB' } });
  for (let i = 0; i < 500; i++) board.read({ level: 1 }, `d${i}`);
  const { used } = board.storage.context.memory;
  const before = used.tables;
  const { rules } = await tried(board, { rule: { name: 'high', on: 'dev/+/up', when: 'level > 4' } });
  assert.ok(rules[0].evaluated < 500);
  assert.match(rules[0].problem, 'raise limits.memory');
  assert.is(used.tables, before);
});

test.run();
