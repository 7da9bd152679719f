// Loads that try to make the gateway large or slow. Each takes a running gateway, and throws if a message goes missing.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { generate, parser } from 'mqtt-packet';
import { listener } from './brokers.mjs';
import { freePort, until } from './processes.mjs';

const KB = 1024;
const V5 = { protocolVersion: 5 };
const STORED = { clean: false, properties: { sessionExpiryInterval: 3600 } };
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

/** A client that counts what it is sent, and acknowledges it. With `parses` off it only counts bytes, which is far cheaper. */
async function client(gateway, clientId, fields = {}) {
  const socket = connect({ port: gateway.port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
  gateway.sockets.push(socket);
  const packets = parser(V5);
  const self = { socket, parses: true, bytes: 0, heard: 0, taken: 0, refused: 0, lastId: 0 };
  self.send = (packet) => socket.write(generate(packet, V5));
  self.subscribe = (...filters) => {
    const subscriptions = filters.map(([topic, qos]) => ({ topic, qos }));
    self.send({ cmd: 'subscribe', messageId: 1, subscriptions });
    return once(packets, 'suback');
  };
  /** Sends at QoS 1, and resolves once each has been answered. */
  self.publish = async (messages) => {
    const due = self.taken + self.refused + messages.length;
    const encode = (message) =>
      generate({ cmd: 'publish', qos: 1, messageId: (self.lastId++ % 65535) + 1, ...message }, V5);
    socket.write(Buffer.concat(messages.map(encode)));
    while (self.taken + self.refused < due) {
      if ((await once(packets, 'answer'))[0] === 'closed') throw new Error(`${clientId} was disconnected`);
    }
  };
  packets.on('packet', ({ cmd, qos, messageId, reasonCode }) => {
    if (cmd === 'publish') self.heard++;
    if (cmd === 'publish' && qos === 1) self.send({ cmd: 'puback', messageId, reasonCode: 0 });
    if (cmd === 'puback') self[reasonCode < 0x80 ? 'taken' : 'refused']++;
    packets.emit(cmd === 'puback' ? 'answer' : cmd);
  });
  socket.on('data', (chunk) => ((self.bytes += chunk.length), self.parses && packets.parse(chunk)));
  socket.on('close', () => packets.emit('answer', 'closed'));
  self.send({ cmd: 'connect', ...V5, clientId, keepalive: 0, ...fields });
  await once(packets, 'connack');
  return self;
}

async function subscribers(gateway, count, filtersOf, fields) {
  const all = [];
  for (let i = 0; i < count; i++) {
    all.push(await client(gateway, `s${i}`, fields));
    await all[i].subscribe(...filtersOf(i));
  }
  return all;
}

/** Publishes `count` messages, 500 at a time, or until one is refused. Resolves to the publisher. */
async function publishMany(gateway, count, messageOf, step = 500) {
  const publisher = await client(gateway, 'publisher');
  for (let first = 0; first < count && publisher.refused === 0; first += step) {
    await publisher.publish(times(Math.min(step, count - first), (i) => messageOf(first + i)));
  }
  return publisher;
}

const retained = (i) => ({ topic: `site/${i}/value`, payload: `${i}`, retain: true });

const burst = (count, bytes) => async (gateway) => {
  const clients = await Promise.all(times(count, (i) => client(gateway, `p${i}`)));
  await Promise.all(clients.map((one) => one.publish([{ topic: 'dev/file/log', payload: Buffer.alloc(bytes) }])));
  if (clients.some(({ taken }) => taken === 0)) throw new Error('a message was refused');
};

async function storeSessions(gateway, count, filterOf) {
  for (const { socket } of await subscribers(gateway, count, (i) => [[filterOf(i), 1]], STORED)) socket.end();
  await sleep(200);
}

/** Only the return is timed. */
export const returningSessions = (count, isShared) => async (gateway) => {
  const topicOf = (i) => (isShared ? 'all' : `own/${i % count}`);
  await storeSessions(gateway, count, topicOf);
  await publishMany(gateway, isShared ? 20 : 20 * count, (i) => ({ topic: topicOf(i), payload: Buffer.alloc(200) }));
  await gateway.restart();
  const clients = await Promise.all(times(count, (i) => client(gateway, `s${i}`, STORED)));
  await until('every queue', () => clients.every(({ heard }) => heard === 20), 120);
};

const rules = (count, ...keys) => times(count, (i) => ['[[rule]]', `name = "r${i}"`, 'on = "dev/+/up"', ...keys]);
const summaries = (count) => times(count, (i) => ['[[summary]]', `name = "s${i}"`, 'every = "1h"']);

/** One reading on each topic, for these tables of the config. */
const derived = (tables, topics, fields) => async (gateway) => {
  await gateway.restart(tables.flat());
  const payload = JSON.stringify(Object.fromEntries(times(fields, (i) => [`f${i}`, 1000.25 + i])));
  const { taken } = await publishMany(gateway, topics, (i) => ({ topic: `dev/d${i}/up`, payload }), 100);
  if (taken < topics) throw new Error(`only ${taken} were taken`);
  while ((await gateway.status()).summaries.some(({ pending }) => pending > 0)) await sleep(500);
};

/** Declares the streams `s0`, `s1` and so on, each with these channels. Resolves to the port of the zbus listener. */
async function declareStreams(gateway, streams, channels) {
  const port = await freePort();
  const ask = async (path) => {
    const reply = await fetch(`http://127.0.0.1:${port}/${path}`);
    const text = await reply.text();
    if (!reply.ok) throw new Error(text);
  };
  await gateway.restart([...listener(port, 'zbus'), '[storage]', 'max_size = "10GB"']);
  for (let i = 0; i < streams; i++) {
    await ask(`declare-topic/?topic=s${i}`);
    await Promise.all(times(channels, (c) => ask(`declare-channel/?topic=s${i}&channel=c${c}`)));
  }
  return port;
}

const filledStreams = (topicOf) => async (gateway) => {
  await declareStreams(gateway, 256, 0);
  const payload = Buffer.alloc(10 * KB);
  const { refused } = await publishMany(gateway, 256 * 400, (i) => ({ topic: topicOf(i), payload }));
  if (refused > 0) throw new Error('a message was refused');
};

/** Each channel has a consumer that takes up to `window` messages, and acknowledges none. */
const idleConsumers = (streams, channels, messages, bytes, window) => async (gateway) => {
  const port = await declareStreams(gateway, streams, channels);
  await publishMany(gateway, streams * messages, (i) => ({ topic: `s${i % streams}`, payload: Buffer.alloc(bytes) }));
  const socket = connect({ port, host: '127.0.0.1' }).resume();
  gateway.sockets.push(socket);
  for (let i = 0; i < streams * channels; i++) {
    const headers = [`topic: s${i % streams}`, `channel: c${Math.floor(i / streams)}`, `window: ${window}`];
    socket.write(['GET / HTTP/1.1', 'cmd: consume', ...headers, 'content-length: 0', '', ''].join('\r\n'));
  }
  for (let before = -1; socket.bytesRead > before; await sleep(2000)) before = socket.bytesRead;
  if (socket.bytesRead < streams * channels * bytes) throw new Error('some consumers got nothing');
};

export const LOADS = {
  '300 clients publish 60 KB each': burst(300, 60 * KB),
  '16 clients publish 900 KB each': burst(16, 900 * KB),

  '300 clients publish 900 KB each, more than the budget takes at once': async (gateway) => {
    const clients = await Promise.all(times(300, (i) => client(gateway, `p${i}`)));
    const message = { topic: 'dev/file/log', payload: Buffer.alloc(900 * KB) };
    await Promise.allSettled(clients.map((one) => one.publish([message])));
    if (clients.filter(({ taken }) => taken > 0).length < 50) throw new Error('fewer were taken than the budget holds');
  },

  'One client pipelines 1,000 messages to 1,000 stored sessions': async (gateway) => {
    await storeSessions(gateway, 1000, () => 'all');
    const { taken } = await publishMany(gateway, 1000, () => ({ topic: 'all', payload: 'x' }), 1000);
    if (taken < 1000) throw new Error(`only ${taken} were taken`);
  },

  'Two 900 KB messages to 300 slow subscribers': async (gateway) => {
    const slow = await subscribers(gateway, 300, () => [['big', 1]]);
    for (const one of slow) Object.assign(one, { parses: false }).socket.pause();
    await publishMany(gateway, 2, (i) => ({ topic: 'big', payload: Buffer.alloc(900 * KB, i) }));
    await sleep(1000);
    for (const { socket } of slow) socket.resume();
    await until('both messages', () => slow.every(({ bytes }) => bytes > 1800 * KB), 30);
  },

  '45 stuck subscribers, and a healthy one': async (gateway) => {
    for (const { socket } of await subscribers(gateway, 45, (i) => [[`stuck/${i}`, 0]])) socket.pause();
    const healthy = await client(gateway, 'healthy');
    await healthy.subscribe(['other', 1]);
    await publishMany(gateway, 45 * 800, (i) => ({ topic: `stuck/${i % 45}`, payload: Buffer.alloc(10 * KB) }));
    await publishMany(gateway, 600, () => ({ topic: 'other', payload: Buffer.alloc(10 * KB) }), 600);
    await until('600 messages', () => healthy.heard === 600, 10);
  },

  '20 subscribers hang up during 100,000 retained messages': async (gateway) => {
    await publishMany(gateway, 100_000, retained);
    const leave = async (i) => {
      const one = await client(gateway, `s${i}`, i % 2 === 0 ? STORED : {});
      await one.subscribe(['#', 1]);
      await until('some retained messages', () => one.heard > 1000);
      one.socket.destroy();
    };
    await Promise.all(times(20, leave));
    await sleep(1000);
  },

  'A full retained table, a restart and a subscriber': async (gateway) => {
    const { taken } = await publishMany(gateway, Infinity, retained);
    await gateway.restart();
    const [reader] = await subscribers(gateway, 1, () => [['#', 0]]);
    await until(`${taken} retained messages`, () => reader.heard === taken, 120);
  },

  '300 clients with two filters that overlap, on 9,000 topics': async (gateway) => {
    const all = await subscribers(gateway, 300, () => [
      ['t/#', 0],
      ['t/+', 0],
    ]);
    for (const one of all) Object.assign(one, { parses: false, bytes: 0 });
    await publishMany(gateway, 9000, (i) => ({ topic: `t/${1000 + i}`, payload: 'x' }));
    await until('every message', () => all.every(({ bytes }) => bytes === 9000 * 12));
  },

  '256 streams take 4 MB each, one after another': filledStreams((i) => `s${Math.floor(i / 400)}`),
  '256 streams take 4 MB each, in turn': filledStreams((i) => `s${i % 256}`),
  '64 consumers acknowledge none of 70,000 messages': idleConsumers(1, 64, 70_000, 10, 65_536),
  '2,048 consumers stop at the start of a backlog': idleConsumers(8, 256, 2000, KB, 1),

  '100 rules with `stale`, on 10,240 topics with 256 fields': derived(
    rules(100, 'when = "f0 < 0"', 'stale = "1h"'),
    10_240,
    256,
  ),
  '100 rules raise alarms on 1,000 topics with 256 fields': derived(rules(100, 'when = "f0 > 0"'), 1000, 256),
  '20 summaries of 3,000 topics with 2 fields': derived(summaries(20), 3000, 2),
  '20 summaries of 300 topics with 256 fields': derived(summaries(20), 300, 256),

  '1,000 stored sessions return for 20 messages each': returningSessions(1000, false),
  '1,000 stored sessions return for the same 20 messages': returningSessions(1000, true),
};
