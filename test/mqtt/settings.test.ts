import * as assert from 'uvu/assert';
import { simulatedBroker } from '../support/broker.ts';
import { packet, properties, u16 } from '../support/packets.ts';
import { test } from '../support/suite.ts';
import { lastWord, pair } from './pair.ts';

const RESTRICTED = {
  versions: [4, 5],
  maximum_qos: 1,
  retain_available: false,
  wildcard_subscription_available: false,
  subscription_identifier_available: false,
  shared_subscription_available: false,
  server_keep_alive: 30,
  maximum_packet_size: 200,
  receive_maximum: 2,
  topic_alias_maximum: 0,
  maximum_session_expiry: '1h',
  maximum_sessions: 1,
};

test('every setting is announced', async () => {
  const announced = async (mqtt, fields) => ({
    ...(await (await simulatedBroker({ mqtt })).resume('c', fields)).connack.properties,
  });
  const available = (value) => ({
    retainAvailable: value,
    wildcardSubscriptionAvailable: value,
    subscriptionIdentifiersAvailable: value,
    sharedSubscriptionAvailable: value,
  });
  const defaults = { ...available(true), receiveMaximum: 1024, maximumPacketSize: 2 ** 20, topicAliasMaximum: 64 };
  assert.equal(await announced({}), defaults);
  assert.equal(await announced({ server_keep_alive: -1 }), defaults);
  assert.equal(await announced(RESTRICTED), {
    ...available(false),
    receiveMaximum: 2,
    maximumPacketSize: 200,
    topicAliasMaximum: 0,
    maximumQoS: 1,
    serverKeepAlive: 30,
    sessionExpiryInterval: 3600,
  });
  assert.is((await announced({ server_keep_alive: '1m' }, { keepalive: 5 })).serverKeepAlive, 5);
});

test('every setting is enforced, with its code', async () => {
  const { connect, resume, clock, disk } = await simulatedBroker({ mqtt: RESTRICTED });
  const breaches = [
    [0x9b, (client) => client.publish('t', '', { qos: 2 })],
    [0x9a, (client) => client.publish('t', '', { retain: true })],
    [0xa2, (client) => client.send(packet(0x82, u16(1), 0, 'a/+', 0))],
    [0xa1, (client) => client.send(packet(0x82, u16(1), properties(0x0b, 1), 'a', 0))],
    [0x9e, (client) => client.send(packet(0x82, u16(1), 0, '$share/g/a', 0))],
    [0x95, (client) => client.publish('t', 'x'.repeat(194))],
    [0x94, (client) => client.publish('t', '', { properties: { topicAlias: 1 } })],
    [0x8d, () => clock.advance(45_000)],
  ];
  for (const [code, breach] of breaches) {
    const client = await connect('c');
    client.publish('t', 'x'.repeat(193));
    await breach(client);
    assert.is(await lastWord(client), code);
  }
  assert.is(await lastWord(await connect('c', { version: 3 })), 1);
  assert.is(await lastWord(await connect('c', { will: { topic: 'w', payload: 'x', qos: 2 } })), 0x9b);
  assert.is(await lastWord(await connect('c', { will: { topic: 'w', payload: 'x', retain: true } })), 0x9a);
  assert.is(await lastWord(await (await simulatedBroker({ mqtt: { versions: 4 } })).connect('c')), 0x84);

  const old = await resume('old', { version: 4 });
  assert.equal([(await old.subscribe('a/#')).granted, (await old.subscribe('a')).granted], [[0x80], [1]]);
  assert.is(await lastWord(await resume('one too many')), 0x97);
  await old.vanish();
  await clock.advance(3600_000);
  assert.is((await resume('old', { version: 4 })).connack.sessionPresent, false);

  const hasty = await connect('c');
  disk.stall();
  for (let i = 0; i < 3; i++) hasty.publish('dev/a/note', '', { qos: 1 });
  assert.is(await lastWord(hasty), 0x93);
});

test('$SYS has figures as soon as it is asked for, follows changes, and is hidden from #', async () => {
  const { connect, subscriber, publisher, clock } = await pair('#');
  const watcher = await connect('w');
  await watcher.subscribe('$SYS/#');
  const figures = async () =>
    Object.fromEntries((await watcher.take()).map(({ topic, text }) => [topic.slice(12), text]));
  const first = await figures();
  assert.is(first['clients/connected'], '3');
  assert.match(first.version, /^ferrule version \d/);
  publisher.publish('t', 'x');
  await clock.advance(10_000);
  const second = await figures();
  assert.equal([second['publish/messages/received'], second.uptime, second.version], ['1', '10 seconds', undefined]);
  assert.equal(await subscriber.texts(), ['x']);
  await watcher.vanish();
  await clock.advance(10_000);
  assert.is(
    [...clock.timers].filter(({ dueMs }) => dueMs - clock.nowMs <= 10_000).length,
    0,
    'nothing ticks for nobody',
  );
});

test('status lists a bounded number of clients, the connected first', async () => {
  const { connect, resume, status, publisher } = await pair('t/#');
  const away = await resume('away');
  await away.subscribe('t/a');
  await away.vanish();
  publisher.publish('t/a', 'x', { qos: 1 });
  await away.take();
  const common = { user: null, subscriptions: 1, queue: 1, dropped: 0 };
  assert.equal(
    status().clients.filter(({ queue }) => queue > 0),
    [
      { ...common, id: 's', address: '192.0.2.1', protocol: '5', connected: true, persistent: false, filters: ['t/#'] },
      { ...common, id: 'away', address: null, protocol: null, connected: false, persistent: true, filters: ['t/a'] },
    ],
  );
  for (let i = 0; i < 110; i++) await connect(`c${i}`);
  assert.equal([status().connected, status().sessions, status().clients.length], [112, 1, 100]);
});

test.run();
