/**
 * Seeded crash schedules against the production gateway. Each runs readings, clients' messages and the cloud's messages
 * through a disk that tears, fails and fills, a link that drops, a cloud that refuses, a clock that steps and reloads that
 * work or are refused, with power cuts and kills between.
 *
 *   SEEDS=5000 FIRST_SEED=1000 node scripts/test.mjs app/simulation
 */
import * as assert from 'uvu/assert';
import { SimulatedClock } from '../support/clock.ts';
import { Cloud, HANG_UP, WITHHOLD } from '../support/cloud.ts';
import { SimulatedDisk } from '../support/disk.ts';
import { seeded } from '../support/random.ts';
import { simulatedGateway, TAKEN_PORT } from '../support/simulated-gateway.ts';
import { test } from '../support/suite.ts';

const SEEDS = Number(process.env.SEEDS ?? 600);
const FIRST_SEED = Number(process.env.FIRST_SEED ?? 0);
const DAY_MS = 86400_000;
/** The sync interval, and time for the slowest simulated disk to start a segment, write and sync. */
const READING_SAFE_MS = 1000 + 200;
const READING_WRITTEN_MS = 100 + 200;
/** A burst is 12 MB, more than a log keeps for a disk that has failed. That takes time, so few schedules have one. */
const BURST = { count: 24, bytes: 512 * 1024, everySeeds: 25 };
const OUT = ['dev/+/up/#', 'site/#'];

class Schedule {
  /** Each message on its way up, by its `n`: what it was stored as, and whether a promise now covers it. */
  sent = [];
  /** The readings of this life that no promise covers yet. */
  young = [];
  /** The packet ids that the cloud has sent down, each with its connection. */
  sentDown = [];
  crashes = 0;
  /** What has happened, to show that the schedules reach it. */
  events = new Set();

  constructor(seed, ignoresSyncs) {
    const random = (this.random = seeded(seed));
    const clock = Object.assign(new SimulatedClock(), { trusted: random.chance(0.7) });
    const disk = new SimulatedDisk(random, { clock, maxDelayMs: random.pick([0, 5, 20]) });
    const terms = random.pick([{}, { receiveMaximum: 3, topicAliasMaximum: 1 }]);
    this.cloud = new Cloud({ terms, speaks5: random.chance(0.7) });
    this.cloud.onPublish = ({ topic }, peer) => {
      const is5 = peer.login.protocolVersion === 5;
      if (this.refusal !== undefined) return is5 ? this.refusal(peer) : HANG_UP;
      if (topic.includes('/bad/')) return is5 ? 0x87 : HANG_UP;
    };
    this.mayRefuse = random.chance(0.3);
    this.bursts = seed % BURST.everySeeds === 0 ? 1 : 0;
    this.whenFull = random.pick(['drop-oldest', 'refuse']);
    const batch = random.chance(0.2) ? { batch: { max_messages: 5, max_delay: '200ms' } } : {};
    const timeouts = { reconnect_max: '1s', ack_timeout: '4s', connect_timeout: '2s' };
    this.upstream = { url: 'mqtt://cloud', out: OUT, ...batch, ...timeouts, announce: random.chance(0.5) };
    this.config = {
      storage: { max_size: this.bursts > 0 ? '200MB' : '2MB', when_full: this.whenFull },
      upstream: [this.upstream],
    };
    this.options = { random, clock, disk, clouds: { cloud: this.cloud }, isOffline: random.chance(0.5) };
    disk.ignoresSyncs = ignoresSyncs;
  }

  async run() {
    const { random } = this;
    this.board = await simulatedGateway(this.config, this.options);
    await this.board.finish(new Promise((resolve) => this.board.storage.whenSynced(resolve)));
    for (let lives = random.int(1, 3); lives > 0; lives--) {
      this.client = await this.connectClient();
      for (let steps = random.int(2, 10); steps > 0; steps--) await this.step();
      await this.crash();
    }
    const { board } = this;
    board.link.failure = this.refusal = undefined;
    await board.reload(this.config);
    // A message is blamed only when the broker takes another, so the last one is good.
    this.mayRefuse = false;
    this.read(1);
    await board.drained();
    this.cloud.onPublish = () => {};
    await board.command('upstream', { action: 'retry' });
    const { upstreams } = await board.until(({ upstreams }) => upstreams[0].set_aside === 0, 60_000);
    this.check(upstreams[0]);
    await this.checkSentDown();
  }

  async connectClient() {
    const client = await this.board.connect('client');
    client.unanswered = new Map();
    client.onPacket = ({ cmd, messageId, reasonCode }) => {
      if (cmd !== 'puback' || reasonCode >= 0x80) return;
      Object.assign(client.unanswered.get(messageId), { isPromised: true, isAcknowledged: true });
    };
    return client;
  }

  read(count) {
    const { board, random } = this;
    for (let i = 0; i < count; i++) {
      const n = this.sent.length;
      const isBad = this.mayRefuse && random.chance(0.03);
      const device = isBad ? 'bad' : random.pick(['a', 'b']);
      const pad = 'x'.repeat(isBad ? 0 : random.pick([0, 0, 100, 3000]));
      const { series, seq, refusal } = board.read({ n, pad }, device);
      assert.ok(refusal === undefined || this.hasDiskFailed, 'a reading was refused, though the disk works');
      if (refusal !== undefined) continue;
      this.sent.push({ n, topic: `dev/${device}/up`, series, seq, isBad, atMs: board.clock.nowMs });
      this.young.push(this.sent[n]);
    }
  }

  /** A client's messages, outside `dev/`. */
  publish(count, bytes = 0) {
    for (let i = 0; i < count && !this.client.isClosed; i++) {
      const n = this.sent.push({ n: this.sent.length, topic: 'site/door' }) - 1;
      const payload = JSON.stringify({ data: { n, pad: 'x'.repeat(bytes) } });
      this.client.unanswered.set(this.client.publish('site/door', payload, { qos: 1 }), this.sent[n]);
    }
  }

  sendDown(count, bytes = 0) {
    const { peer } = this.cloud;
    for (let i = 0; i < count && peer?.filters.length > 0; i++) {
      const messageId = this.sentDown.push(peer);
      const payload = `${messageId}`.padEnd(bytes);
      peer.send({ cmd: 'publish', topic: 'ferrule/test/dev/a/down', qos: 1, messageId, payload });
    }
  }

  async step() {
    const { board, random } = this;
    const { clock, disk, link } = board;
    this.read(random.pick([0, 1, 3, 15]));
    this.publish(random.pick([0, 0, 1, 5]));
    this.sendDown(random.pick([0, 0, 2]));
    // With drop-oldest a full disk may cost what was acknowledged, by design.
    const codes = this.whenFull === 'refuse' ? ['EIO', 'ENOSPC', 'ENOSPC'] : ['EIO', 'EROFS'];
    const refusals = [(peer) => (peer.hangUp(0x83), WITHHOLD), () => HANG_UP, () => 0x80, () => 0x97];
    const events = {
      cut: () => link.cut(),
      blackHole: () => (link.isBlackHole = !link.isBlackHole),
      offline: () => (link.failure = link.failure ? undefined : 'ENETUNREACH'),
      clockStep: () => (clock.wallOffsetMs += random.pick([365 * DAY_MS, -DAY_MS])),
      clockSet: () => (clock.trusted = true),
      diskFails: () => this.failDisk(random.pick(['failure', 'syncFailure', 'syncFailure']), random.pick(codes)),
      cloudRefuses: () => ((this.refusal = this.refusal ? undefined : random.pick(refusals)), clock.advance(8000)),
      reload: () => this.reload(),
      refusedReload: () => this.refusedReload(),
    };
    if (disk.failure ?? disk.syncFailure) {
      if (random.chance(0.6)) disk.failure = disk.syncFailure = undefined;
    } else if (this.bursts > 0 && this.cloud.peer?.filters.length > 0) await this.burst();
    else if (random.chance(0.6)) {
      const name = random.pick(Object.keys(events));
      this.events.add(name);
      await events[name]();
    }
    await clock.advance(random.pick([0, 3, 15, 70, 400, 1500]));
    board.status();
  }

  async burst() {
    const isUp = this.random.chance(0.5);
    this.bursts--;
    this.events.add(isUp ? 'burstUp' : 'burstDown');
    if (isUp) this.publish(BURST.count, BURST.bytes);
    else this.sendDown(BURST.count, BURST.bytes);
    for (let i = 0; i < 10; i++) await this.board.clock.advance(10).then(() => this.read(1));
    assert.ok(this.hasDiskFailed || this.board.storage.failure === undefined, 'a burst was taken for a failed disk');
  }

  /** Changes the upstream, leaves it out, or mistypes its `out`. Messages come while the old one stops. */
  async reload() {
    const { board, random, upstream } = this;
    const tables = random.pick([
      [{ ...upstream, keep_alive: `${random.int(30, 90)}s` }],
      [],
      [{ ...upstream, out: ['dv/#', 'site/#'] }],
    ]);
    board.clock.after(5, () => this.publish(2));
    await board.reload({ ...this.config, upstream: tables });
    if (tables[0]?.out === OUT || tables.length === 0) return;
    this.events.add('typo');
    await board.clock.advance(random.pick([0, 100]));
    await board.reload(this.config);
  }

  async refusedReload() {
    const listener = [{ bind: `127.0.0.1:${TAKEN_PORT}` }];
    const before = this.board.storage.quotaBytes;
    const refusal = await this.board.reload({ storage: { max_size: '1MB' }, listener }).catch((error) => error);
    assert.match(refusal.message, 'already in use');
    assert.is(this.board.storage.quotaBytes, before);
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
    for (const topic of new Set(sent.map((message) => message.topic))) {
      const messages = cloud.json(topic).flat();
      let newest = -1;
      for (const [index, { data, series, seq }] of messages.entries()) {
        const { n } = data;
        const isSame = sent[n].seq === undefined || (parseInt(series, 36) === sent[n].series && seq === sent[n].seq);
        assert.ok(isSame, `${n} changed its seq`);
        assert.ok(arrived.has(n) || sent[n].isBad || n > newest, `${n} came after ${newest}`);
        // With no other to be had, a canary goes ahead of its turn, and then again in its turn.
        const mayBeCanary =
          this.events.has('cloudRefuses') && messages.findLastIndex((other) => other.data.n === n) > index;
        if (!mayBeCanary) newest = Math.max(newest, n);
        arrived.add(n);
      }
    }
    const lost = sent.filter(({ n, isPromised }) => isPromised && !arrived.has(n)).map(({ n }) => n);
    assert.ok(lost.length === 0, `lost ${lost} after they were acknowledged`);
    assert.ok(arrived.has(sent.length - 1), 'it is wedged');

    const last = new Map();
    for (const { n, topic, series, seq } of sent.filter((message) => message.seq !== undefined)) {
      assert.ok(seq > (last.get(`${topic} ${series}`) ?? 0), `${n} used seq ${seq} again`);
      last.set(`${topic} ${series}`, seq);
    }
    // `status` has checked that its own counts add up. A crash forgets only what was never promised.
    const { accepted, delivered, dropped } = status;
    const counts = JSON.stringify(status);
    assert.ok(
      delivered <= arrived.size && accepted <= sent.length + this.sentDown.length,
      `counted too many: ${counts}`,
    );
    const has = (event) => this.events.has(event);
    const mayDrop = {
      damaged: true,
      // A failed disk gives messages up only when more wait than a log keeps in memory, which takes a burst.
      'disk-failed': has('diskFails') && (has('burstUp') || has('burstDown')),
      // It may store what a typing error left out, and then lose those messages, or that they were sent after all.
      'filter-changed': has('diskFails') && has('typo'),
    };
    for (const reason of Object.keys(dropped)) assert.ok(mayDrop[reason], counts);
    assert.not.match(this.board.status().warnings.join('\n'), 'no longer');
    assert.ok(accepted >= sent.filter(({ isAcknowledged }) => isAcknowledged).length, 'counted too few');
  }

  async checkSentDown() {
    const { journal, finish } = this.board;
    const stored = new Set();
    await finish(
      journal.read(0).scan((message) => {
        if (message.topic.name === 'dev/a/down') stored.add(parseInt(message.payload()));
      }),
    );
    const acknowledged = [...new Set(this.sentDown)].flatMap(({ received }) =>
      received.filter(({ cmd, reasonCode }) => cmd === 'puback' && !reasonCode),
    );
    const lost = acknowledged.map(({ messageId }) => messageId).filter((id) => !stored.has(id));
    assert.ok(lost.length === 0 || journal.firstOffset > 0, `lost ${lost} from the cloud after they were acknowledged`);
    if (acknowledged.length > 0 && journal.firstOffset === 0) this.events.add('acknowledgedDown');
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
  const events = new Set();
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
    const schedule = await run(seed);
    promised += schedule.sent.filter(({ isPromised }) => isPromised).length;
    for (const event of schedule.events) events.add(event);
  }
  assert.ok(promised > 20 * SEEDS, 'the promises were put to the test');
  for (const event of ['reload', 'refusedReload', 'cloudRefuses', 'burstUp', 'burstDown', 'acknowledgedDown']) {
    assert.ok(events.has(event), `no schedule had ${event}`);
  }
});

test('so do the rare schedules in which a disk fails or loses power while messages are left out or refused', async () => {
  for (const seed of [7636, 24886, 29224, 29399, 34147]) assert.ok((await run(seed)).events.has('typo'));
  assert.ok((await run(40250)).events.has('diskFails'));
});

test('a poison message is passed, though the broker hangs up on the next one before its copy is synced', async () => {
  const { sent, cloud } = await run(76925);
  assert.ok(cloud.numbers('bad/up').length > 1 && sent.filter(({ isBad }) => isBad).length > 1);
});

test('with the sync taken out, the same schedules lose acknowledged messages', async () => {
  const failures = [];
  for (let seed = 1; seed <= 20; seed++) await run(seed, true).catch(({ message }) => failures.push(message));
  assert.ok(failures.filter((message) => message.includes('after they were acknowledged')).length >= 5, `${failures}`);
});

test.run();
