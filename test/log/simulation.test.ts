/**
 * Seeded crash schedules against the production storage, core and upstream. Each runs readings and acknowledged publishes
 * through a disk that tears, fails and fills, a link that drops and a clock that steps, with power cuts and kills between.
 *
 *   SEEDS=5000 FIRST_SEED=1000 node scripts/test.mjs log/simulation
 */
import * as assert from 'uvu/assert';
import { startBoard } from '../support/board.ts';
import { SimulatedClock } from '../support/clock.ts';
import { Cloud, HANG_UP } from '../support/cloud.ts';
import { SimulatedDisk } from '../support/disk.ts';
import { seeded } from '../support/random.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';

const SEEDS = Number(process.env.SEEDS ?? 1000);
const FIRST_SEED = Number(process.env.FIRST_SEED ?? 0);
const DAY_MS = 86400_000;
/** The sync interval, and time for the slowest simulated disk to start a segment, write and sync. */
const READING_SAFE_MS = 1000 + 200;
const READING_WRITTEN_MS = 100 + 200;

class Schedule {
  /** Each message, by its `n`: what it was stored as, and whether a promise now covers it. */
  sent = [];
  /** Those of this life that no promise covers yet. */
  young = [];
  crashes = 0;

  constructor(seed, ignoresSyncs) {
    const random = (this.random = seeded(seed));
    const clock = Object.assign(new SimulatedClock(), { trusted: random.chance(0.7) });
    const disk = Object.assign(new SimulatedDisk(random, { clock, maxDelayMs: random.pick([0, 5, 20]) }), {
      ignoresSyncs,
    });
    const terms = random.pick([{}, { receiveMaximum: 3, topicAliasMaximum: 1 }]);
    const batch = random.chance(0.2) ? { max_messages: 5, max_delay: '200ms' } : undefined;
    this.cloud = new Cloud({ terms, speaks5: random.chance(0.7) });
    this.cloud.onPublish = ({ topic }, { login }) => {
      if (topic.includes('/bad/')) return login.protocolVersion === 5 ? 0x87 : HANG_UP;
    };
    this.mayRefuse = random.chance(0.3);
    this.options = {
      whenFull: random.pick(['drop-oldest', 'refuse']),
      cloud: this.cloud,
      world: simulatedStorage({ random, clock, disk, quotaBytes: 2 ** 20 }),
      upstream: { batch, reconnect_max: '1s', ack_timeout: '4s', connect_timeout: '2s', announce: random.chance(0.5) },
      isOffline: random.chance(0.5),
    };
  }

  async run() {
    const { random } = this;
    this.board = await startBoard(this.options);
    for (let lives = random.int(1, 3); lives > 0; lives--) {
      for (let steps = random.int(2, 10); steps > 0; steps--) await this.step();
      await this.crash();
    }
    this.board.link.failure = undefined;
    this.publish(1);
    await this.board.until(({ pending }) => pending === 0, 600_000);
    this.cloud.onPublish = () => {};
    this.board.upstream.retry();
    this.check(await this.board.until(({ set_aside }) => set_aside === 0, 60_000));
  }

  publish(count) {
    const { board, random } = this;
    for (let i = 0; i < count; i++) {
      const n = this.sent.length;
      const isBad = this.mayRefuse && random.chance(0.03);
      const device = isBad ? 'bad' : random.pick(['a', 'b']);
      const { series, seq } = board.read({ n, pad: 'x'.repeat(isBad ? 0 : random.pick([0, 0, 100, 3000])) }, device);
      const message = { n, device, series, seq, isBad, atMs: board.clock.nowMs, isPromised: false };
      this.sent.push(message);
      this.young.push(message);
    }
  }

  async step() {
    const { board, random } = this;
    const { clock, disk, link, storage } = board;
    this.publish(random.pick([0, 1, 3, 15]));
    if (random.chance(0.3)) {
      // As a PUBACK does.
      const waiting = [...this.young];
      storage.whenSynced(
        (stored) => stored && waiting.forEach((message) => (message.isPromised = message.isAcknowledged = true)),
      );
    }
    // With drop-oldest a full disk may cost what was acknowledged, by design.
    const codes = this.options.whenFull === 'refuse' ? ['EIO', 'ENOSPC', 'ENOSPC'] : ['EIO', 'EROFS'];
    const events = [
      () => link.cut(),
      () => (link.isBlackHole = !link.isBlackHole),
      () => (link.failure = link.failure ? undefined : 'ENETUNREACH'),
      () => (clock.wallOffsetMs += random.pick([365 * DAY_MS, -DAY_MS])),
      () => (clock.trusted = true),
      () => this.failDisk(random.pick(['failure', 'syncFailure', 'syncFailure']), random.pick(codes)),
    ];
    if (disk.failure ?? disk.syncFailure) {
      if (random.chance(0.6)) disk.failure = disk.syncFailure = undefined;
    } else if (random.chance(0.5)) random.pick(events)();
    await clock.advance(random.pick([0, 3, 15, 70, 400, 1500]));
    board.status();
  }

  failDisk(kind, code) {
    this.board.disk[kind] = code;
    this.hasDiskFailed = true;
  }

  async crash() {
    const { board, random } = this;
    const how = random.pick(['powerCut', 'powerCut', 'powerCut', 'kill', 'restart']);
    const safeAfterMs = { powerCut: READING_SAFE_MS, kill: READING_WRITTEN_MS, restart: -1 }[how];
    for (const message of this.young.splice(0)) {
      if (!this.hasDiskFailed && board.clock.nowMs - message.atMs > safeAfterMs) message.isPromised = true;
    }
    this.hasDiskFailed = false;
    this.crashes += Number(how !== 'restart');
    this.board = await board[how]({ isOffline: random.chance(0.5) });
    if (this.crashes === 0) await this.crash();
  }

  check(status) {
    const { cloud, sent } = this;
    assert.equal(cloud.offences, []);
    const arrived = new Set();
    for (const device of ['a', 'b', 'bad']) {
      let newest = -1;
      for (const { data, series, seq } of cloud.json(`dev/${device}/up`).flat()) {
        const { n } = data;
        assert.ok(parseInt(series, 36) === sent[n].series && seq === sent[n].seq, `${n} changed its seq`);
        assert.ok(arrived.has(n) || sent[n].isBad || n > newest, `${n} came after ${newest}`);
        newest = Math.max(newest, n);
        arrived.add(n);
      }
    }
    const lost = sent.filter(({ n, isPromised }) => isPromised && !arrived.has(n)).map(({ n }) => n);
    assert.ok(lost.length === 0, `lost ${lost} after they were acknowledged`);
    assert.ok(arrived.has(sent.length - 1), 'it is wedged');

    const last = new Map();
    for (const { n, device, series, seq } of sent) {
      assert.ok(seq > (last.get(`${device} ${series}`) ?? 0), `${n} used seq ${seq} again`);
      last.set(`${device} ${series}`, seq);
    }
    // `status` has checked that its own counts add up. A crash forgets only what was never promised.
    const { accepted, delivered, dropped } = status;
    assert.ok(delivered <= arrived.size && accepted <= sent.length, `counted too many: ${JSON.stringify(status)}`);
    assert.ok(
      Object.keys(dropped).every((reason) => reason === 'damaged'),
      JSON.stringify(status),
    );
    assert.ok(accepted >= sent.filter(({ isAcknowledged }) => isAcknowledged).length, 'counted too few');
  }
}

async function run(seed, ignoresSyncs = false) {
  const schedule = new Schedule(seed, ignoresSyncs);
  try {
    await schedule.run();
  } catch (error) {
    throw Object.assign(error, { message: `seed ${seed}: ${error.message}` });
  }
  return schedule;
}

test(`${SEEDS} crash schedules lose nothing acknowledged, keep the order, reuse no seq, and add up`, async () => {
  let promised = 0;
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
    promised += (await run(seed)).sent.filter(({ isPromised }) => isPromised).length;
  }
  assert.ok(promised > 20 * SEEDS, 'the promises were put to the test');
});

test('with the sync taken out, the same schedules lose acknowledged messages', async () => {
  const failures = [];
  for (let seed = 0; seed < 20; seed++) await run(seed, true).catch(({ message }) => failures.push(message));
  assert.ok(failures.filter((message) => message.includes('after they were acknowledged')).length >= 5, `${failures}`);
});

test.run();
