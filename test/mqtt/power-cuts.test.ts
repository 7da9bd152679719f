import * as assert from 'uvu/assert';
import { simulatedBroker } from '../support/broker.ts';
import { SimulatedClock } from '../support/clock.ts';
import { SimulatedDisk } from '../support/disk.ts';
import { seeded } from '../support/random.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';

const SEEDS = Number(process.env.SEEDS ?? 8);

/** A client as the specification has it, whose own state outlives the broker. It uses few ids, so that they come round. */
class Model {
  received = [];
  published = 0;
  /** By packet id, in the order of sending. */
  sending = new Map();
  unreleased = new Set();

  constructor(id, qos) {
    Object.assign(this, { id, qos });
  }

  async connect(world) {
    const client = (this.client = await world.resume(this.id, { properties: { receiveMaximum: 20 } }));
    client.onPacket = (packet) => this.onPacket(packet);
    for (const [messageId, { fields, isReceived }] of this.sending) {
      client.send(isReceived ? { cmd: 'pubrel', messageId, reasonCode: 0 } : { ...fields, dup: true });
    }
    client.packets.splice(0).forEach(client.onPacket);
  }

  publish(topic, padding) {
    const messageId = Array.from({ length: 40 }, (_, i) => i + 1).find((id) => !this.sending.has(id));
    if (messageId === undefined) return;
    const fields = {
      cmd: 'publish',
      topic,
      payload: `${this.id} ${this.published++}`.padEnd(padding),
      qos: this.qos,
      messageId,
    };
    this.sending.set(messageId, { fields, isReceived: false });
    this.client.send(fields);
  }

  onPacket({ cmd, messageId, qos, text }) {
    const answer = (name) => this.client.send({ cmd: name, messageId, reasonCode: 0 });
    if (cmd === 'publish') {
      if (qos < 2 || !this.unreleased.has(messageId)) this.received.push(text.trim());
      if (qos === 2) this.unreleased.add(messageId);
      answer(qos === 2 ? 'pubrec' : 'puback');
    } else if (cmd === 'pubrel') {
      this.unreleased.delete(messageId);
      answer('pubcomp');
    } else if (cmd === 'pubrec') {
      this.sending.get(messageId).isReceived = true;
      answer('pubrel');
    } else if (cmd === 'puback' || cmd === 'pubcomp') this.sending.delete(messageId);
  }
}

/** Publishes through crashes at random moments, and returns what is wrong with what each subscriber and the journal got. */
async function survive(seed, { ignoresSyncs = false } = {}) {
  const [random, clock] = [seeded(seed), new SimulatedClock()];
  const disk = Object.assign(new SimulatedDisk(random, { clock, maxDelayMs: 8 }), { ignoresSyncs });
  let world = await simulatedBroker({}, simulatedStorage({ random, clock, disk, quotaBytes: 8 * 2 ** 20 }));
  const [once, atLeast, noise] = [new Model('once', 2), new Model('at-least', 1), new Model('noise', 1)];
  const [online, sometimes, away] = [new Model('online'), new Model('sometimes'), new Model('away')];
  for (const { id } of [online, sometimes, away]) {
    const client = await world.resume(id);
    await client.subscribe('dev/#');
    if (id === 'online') await client.subscribe('noise');
    await client.vanish();
  }

  for (let crash = 0; crash < 8; crash++) {
    for (const model of [once, atLeast, noise, online, ...(random.chance(0.5) ? [sometimes] : [])])
      await model.connect(world);
    for (let step = random.int(1, 25); step > 0; step--) {
      for (let i = random.int(0, 4); i > 0; i--) random.pick([once, once, atLeast]).publish('dev/a/note', 0);
      // Enough to make the log compact itself around what waits for the others.
      for (let i = random.int(0, 3); i > 0; i--) noise.publish('noise', 8000);
      await world.clock.advance(random.int(0, 30));
      const dropped = random.pick([once, online]);
      if (random.chance(0.05)) await dropped.client.vanish().then(() => dropped.connect(world));
    }
    world = await (random.chance(0.75) ? world.powerCut() : world.kill());
  }
  for (const model of [once, atLeast, noise, online, sometimes, away]) await model.connect(world);
  await world.clock.advance(20_000);

  const journal = [];
  await world.finish(world.journal.read(0).scan((message) => void journal.push(`${message.payload()}`)));
  const problems = [];
  for (const [name, texts] of [
    ['journal', journal],
    ...[online, sometimes, away].map(({ id, received }) => [id, received]),
  ]) {
    for (const { id, qos, published } of [once, atLeast]) {
      const got = texts.filter((text) => text.startsWith(id)).map((text) => Number(text.split(' ')[1]));
      const distinct = new Set(got).size;
      if (distinct < published) problems.push(`${name} lacks ${published - distinct} of ${id}`);
      if (qos === 2 && got.length > distinct) problems.push(`${name} has ${got.length - distinct} repeats of ${id}`);
    }
  }
  return problems;
}

test('across crashes, QoS 2 reaches sessions and the journal exactly once, and QoS 1 at least once', async () => {
  for (let seed = 1; seed <= SEEDS; seed++) assert.equal(await survive(seed), [], `seed ${seed}`);
});

test('the same run finds losses on a disk that ignores syncs', async () => {
  assert.match((await survive(1, { ignoresSyncs: true })).join(), /lacks/);
});

test.run();
