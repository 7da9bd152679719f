import * as assert from 'uvu/assert';
import { simulatedBroker } from '../support/broker.ts';
import { bytesOf, packet, properties, u16, u32 } from '../support/packets.ts';
import { test } from '../support/suite.ts';
import { lastWord, pair, pick } from './pair.ts';

test('[MQTT-3.8.4-8] each version hears each other, at the lower of the two QoS', async () => {
  const world = await simulatedBroker();
  const subscribers = [];
  for (const version of [3, 4, 5]) {
    for (const qos of [0, 1, 2]) {
      subscribers.push([qos, await world.connect(`s${version}${qos}`, { version })]);
      assert.equal((await subscribers.at(-1)[1].subscribe('t/#', { qos })).granted, [qos]);
    }
  }
  for (const version of [3, 4, 5]) {
    const publisher = await world.connect('p', { version });
    for (const qos of [0, 1, 2]) {
      // Lengths on either side of those at which the header grows, and at which an encoding is no longer shared.
      const text = `${version}${qos}`.padEnd([0, 110, 600][version - 3] + 6 * qos, '.');
      publisher.publish('t/é', text, { qos });
      for (const [granted, subscriber] of subscribers) {
        assert.equal(pick(await subscriber.take(), 'topic', 'text', 'qos'), [['t/é', text, Math.min(qos, granted)]]);
      }
    }
    assert.equal(pick(await publisher.take(), 'cmd', 'messageId'), [
      ['puback', 2],
      ['pubrec', 3],
    ]);
  }
});

test('[MQTT-4.3.3-10] QoS 2 is passed on once until it is released, and then its id is free', async () => {
  const { connect, subscriber } = await pair('t');
  const client = await connect('q');
  client.publish('t', 'one', { qos: 2, messageId: 9 });
  client.publish('t', 'one', { qos: 2, messageId: 9, dup: true });
  client.send({ cmd: 'pubrel', messageId: 9, reasonCode: 0 });
  client.publish('t', 'two', { qos: 2, messageId: 9 });
  assert.equal(pick(await client.take(), 'cmd').flat(), ['pubrec', 'pubrec', 'pubcomp', 'pubrec']);
  assert.equal(await subscriber.texts(), ['one', 'two']);
});

test('[MQTT-4.6.0-2] acknowledgements keep their order, and wait for the sync of what was stored', async () => {
  const { connect, disk } = await simulatedBroker();
  const client = await connect('p');
  const release = disk.stall();
  for (const topic of ['plain', 'dev/a/note', '$SYS/refused', 'plain']) client.publish(topic, 'x', { qos: 1 });
  assert.equal(pick(await client.take(), 'messageId').flat(), [1]);
  release();
  assert.equal(pick(await client.take(), 'messageId', 'reasonCode'), [
    [2, 0],
    [3, 0x87],
    [4, 0],
  ]);
});

test('[MQTT-3.3.2-18] properties arrive unchanged and in order, also in a will, and not at all in 3.1.1', async () => {
  const world = await simulatedBroker();
  const seen = [];
  world.broker
    .connect({ clientId: 'spy' }, { deliver: (message) => seen.push(message.properties.toString('hex')) })
    .subscribe('t', { qos: 0 });
  const [old, modern] = [await world.connect('old', { version: 4 }), await world.connect('new')];
  for (const client of [old, modern]) await client.subscribe('t');
  const before = [0x26, 'b', '1', 0x08, 'reply', 0x26, '7', '2'];
  const after = [0x26, 'b', '3', 0x09, 'id', 0x03, 'text/plain', 0x01, 1];
  const client = world.open();
  client.send(packet(0x10, 'MQTT', 5, 6, u16(0), 0, 'c', properties(before, 0x18, u32(0), after), 't', 'will'));
  client.send(packet(0x30, 't', properties(before, 0x23, u16(1), 0x02, u32(60), after), Buffer.from('live')));
  await client.vanish();
  assert.equal(seen, Array(2).fill(bytesOf(before, after).toString('hex')));
  assert.equal(await old.texts(), ['live', 'will']);
  const keys = ['text', 'responseTopic', 'contentType', 'messageExpiryInterval', 'topicAlias'];
  assert.equal(pick(await modern.take(), ...keys), [
    ['live', 'reply', 'text/plain', 60, undefined],
    ['will', 'reply', 'text/plain', undefined, undefined],
  ]);
});

test('[MQTT-3.3.2-11] topic aliases work both ways, within what each side allows', async () => {
  const { publisher, subscriber } = await pair('#', { properties: { topicAliasMaximum: 2 } });
  for (const topic of ['a', '', 'b', '', 'c', '']) publisher.publish(topic, 'x', { properties: { topicAlias: 64 } });
  assert.equal(pick(await subscriber.take(), 'topic', 'topicAlias'), [
    ['a', 1],
    ['', 1],
    ['b', 2],
    ['', 2],
    ['c', undefined],
    ['c', undefined],
  ]);
});

test('[MQTT-3.3.4-9] no more is in flight than the client allows; what waits keeps its order and its expiry', async () => {
  const { publisher, subscriber, clock, status } = await pair('t', { properties: { receiveMaximum: 2 } });
  for (const [text, qos, messageExpiryInterval] of [
    ['1', 1],
    ['2', 2],
    ['stale', 1, 3],
    ['3', 1, 10],
    ['4', 0],
  ]) {
    publisher.publish('t', text, { qos, properties: messageExpiryInterval && { messageExpiryInterval } });
  }
  assert.equal(await subscriber.texts(), ['1', '2']);
  await clock.advance(4000);
  subscriber.send({ cmd: 'pubrec', messageId: 2, reasonCode: 0 });
  assert.equal(pick(await subscriber.take(), 'cmd'), [['pubrel']]);
  subscriber.send({ cmd: 'pubcomp', messageId: 2, reasonCode: 0 });
  assert.equal(pick(await subscriber.take(), 'text', 'messageExpiryInterval'), [
    ['3', 6],
    ['4', undefined],
  ]);
  assert.equal(status().dropped, { expired: 1 });
});

test('[MQTT-4.4.0-2] a PUBREC that refuses ends the exchange', async () => {
  const { publisher, subscriber } = await pair('t', { properties: { receiveMaximum: 1 } });
  for (const text of ['1', '2']) publisher.publish('t', text, { qos: 2 });
  subscriber.send({ cmd: 'pubrec', messageId: (await subscriber.next()).messageId, reasonCode: 0x80 });
  assert.equal(pick(await subscriber.take(), 'cmd', 'text'), [['publish', '2']]);
});

test('[MQTT-2.2.1-4] packet ids wrap, and never reach one that is still in use', async () => {
  const { subscriber, publisher, clock } = await pair('t', { version: 4, options: { qos: 1 } });
  const ids = [];
  subscriber.onPacket = ({ messageId }) => ids.push(messageId);
  const burst = (count) => publisher.send(Buffer.concat(Array(count).fill(packet(0x32, 't', u16(1), 0))));
  const acknowledge = (some) => subscriber.send(Buffer.concat(some.map((id) => Buffer.of(0x40, 2, id >> 8, id))));
  publisher.onPacket = () => {};
  burst(66_000);
  for (let done = 1; done < ids.length || done === 1;) {
    await clock.settle();
    acknowledge(ids.slice(done, (done = ids.length)));
    await clock.settle();
  }
  assert.is(new Set(ids).size, ids.length, 'the first is not acknowledged, so no id may come round');
  acknowledge([ids[0]]);
  for (let done = ids.length; ids.length < 66_000; await clock.settle()) {
    await clock.settle();
    assert.ok(ids.length > done);
    acknowledge(ids.slice(done, (done = ids.length)));
  }
  assert.equal(ids.slice(65_534, 65_537), [65_535, 1, 2]);
});

test('[MQTT-3.1.2-25] what is too large for a client is counted and skipped, and a reason string is left out', async () => {
  const { publisher, subscriber, status } = await pair('t', {
    properties: { maximumPacketSize: 40, topicAliasMaximum: 1 },
  });
  for (const length of [33, 32, 1]) publisher.publish('t', 'x'.repeat(length), { qos: 1 });
  assert.equal(pick(await subscriber.take(), 'length', 'topicAlias'), [
    [38, undefined],
    [10, 1],
  ]);
  assert.equal(status().dropped, { 'too-large': 1 });
  subscriber.publish('$SYS/x', '', { qos: 1 });
  assert.equal(pick(await subscriber.take(), 'reasonCode', 'reasonString'), [[0x87, undefined]]);
});

test('[MQTT-3.1.2-29] a refusal has a reason string, unless the client asked for none', async () => {
  const { connect } = await simulatedBroker();
  for (const requestProblemInformation of [true, false]) {
    const client = await connect('c', { properties: { requestProblemInformation } });
    client.publish('$SYS/x', '', { qos: 2 });
    const reason = requestProblemInformation
      ? 'a message to "$SYS/x" was refused: this client may not publish there'
      : undefined;
    assert.equal(pick(await client.take(), 'cmd', 'reasonCode', 'reasonString'), [['pubrec', 0x87, reason]]);
  }
});

test('[MQTT-3.3.5-2 of 3.1.1] a refused QoS 1 message is never acknowledged', async () => {
  const { connect, status } = await simulatedBroker();
  const client = await connect('c', { version: 4 });
  client.publish('$SYS/x', 'dropped, and the client stays');
  for (const topic of ['dev/a/note', '$SYS/x', 'after']) client.publish(topic, 'x', { qos: 1 });
  assert.equal(pick(await client.take(), 'messageId'), [[2]]);
  assert.ok(client.isClosed);
  assert.equal(status().refused, { 'not-authorized': 2 });
});

test('[MQTT-3.3.4-4] overlapping subscriptions give one message, with every identifier and the highest QoS', async () => {
  const { publisher, subscriber } = await pair('a/#', {
    options: { qos: 0, properties: { subscriptionIdentifier: 1 } },
  });
  await subscriber.subscribe('a/+', { qos: 1, nl: true, properties: { subscriptionIdentifier: 268_435_455 } });
  publisher.publish('a/b', 'theirs', { qos: 2 });
  assert.equal(pick(await subscriber.take(), 'qos', 'subscriptionIdentifier'), [[1, [1, 268_435_455]]]);
  subscriber.publish('a/b', 'own', { qos: 1 });
  assert.equal(pick([await subscriber.next()], 'text', 'qos', 'subscriptionIdentifier'), [['own', 0, 1]]);
});

test('[MQTT-3.3.1-9] retain handling, retain as published, clearing and expiry', async () => {
  const { publisher, subscriber, clock } = await pair('r/+');
  publisher.publish('r/a', 'kept', { retain: true, qos: 1 });
  publisher.publish('r/b', 'brief', { retain: true, properties: { messageExpiryInterval: 5 } });
  assert.equal(pick(await subscriber.take(), 'retain').flat(), [false, false]);
  await clock.advance(2000);
  const retainedFor = async (filter, options) => {
    assert.is((await subscriber.subscribe(filter, options)).cmd, 'suback');
    return pick(await subscriber.take(), 'text', 'retain', 'qos', 'messageExpiryInterval');
  };
  const both = [
    ['kept', true, 1, undefined],
    ['brief', true, 0, 3],
  ];
  assert.equal(await retainedFor('r/+', { rh: 0 }), both);
  assert.equal(await retainedFor('r/+', { rh: 1 }), []);
  assert.equal(await retainedFor('r/#', { rh: 1 }), both);
  assert.equal(await retainedFor('+/+', { rh: 2, rap: true }), []);
  assert.equal(await retainedFor('$share/g/r/b'), []);
  await clock.advance(3000);
  publisher.publish('r/a', '', { retain: true });
  assert.equal(pick(await subscriber.take(), 'text', 'retain'), [['', true]]);
  assert.equal(await retainedFor('#'), []);
});

test('[MQTT-3.10.4-1] UNSUBSCRIBE removes the very filter, and says which there were', async () => {
  const { publisher, subscriber } = await pair('a/+');
  subscriber.send({ cmd: 'unsubscribe', messageId: 5, unsubscriptions: ['a/b', 'a/+'] });
  assert.equal((await subscriber.next()).granted, [0x11, 0]);
  publisher.publish('a/b', 'x');
  assert.equal(await subscriber.take(), []);
});

test('[4.8.2] a shared subscription takes turns, and passes over a member that is behind or away', async () => {
  const { publisher, subscriber: all, connect, resume } = await pair('$share/other/t');
  const members = [
    await connect('m1', { version: 4 }),
    await connect('m2', { properties: { receiveMaximum: 2 } }),
    await resume('m3'),
  ];
  for (const member of members) await member.subscribe('$share/g/t', { qos: 1 });
  const round = async (count) => {
    for (let i = 0; i < count; i++) publisher.publish('t', `${i}`, { qos: 1 });
    assert.is((await all.texts()).length, count);
    return Promise.all(members.map((member) => member.texts()));
  };
  assert.equal(await round(6), [
    ['0', '3'],
    ['1', '4'],
    ['2', '5'],
  ]);
  await members[2].vanish();
  assert.equal(await round(3), [['0', '1', '2'], [], []]);
  for (const member of members) await member.vanish();
  await round(1);
  // Its own two, the seven that the others left unacknowledged, and the last.
  assert.equal((await (await resume('m3')).texts()).sort().join(''), '0001122345');
});

test('[MQTT-3.1.2-22] a client is dropped after one and a half keep-alives of silence, and not before', async () => {
  const { connect, subscriber, clock } = await pair('will');
  const client = await connect('c', { keepalive: 10, will: { topic: 'will', payload: 'gone' } });
  await clock.advance(14_000);
  client.send({ cmd: 'pingreq' });
  await clock.advance(14_999);
  assert.not.ok(client.isClosed);
  await clock.advance(1);
  assert.is(await lastWord(client), 0x8d);
  assert.equal(await subscriber.texts(), ['gone']);
});

test('[MQTT-3.14.4-3] only a normal DISCONNECT withdraws the will', async () => {
  const { connect, subscriber } = await pair('will');
  for (const reasonCode of [0, 4, 0x80]) {
    const client = await connect('c', { will: { topic: 'will', payload: `${reasonCode}`, qos: 1 } });
    client.send({ cmd: 'disconnect', reasonCode });
    assert.equal(await client.take(), []);
  }
  assert.equal(await subscriber.texts(), ['4', '128']);
});

test('[MQTT-3.1.3-9] a will waits for its delay or the end of the session, and a return withdraws it', async () => {
  const { connect, resume, subscriber, clock } = await pair('will');
  const will = (payload) => ({ topic: 'will', payload, properties: { willDelayInterval: 10 } });
  await (await resume('returns', { will: will('returns') })).vanish();
  await (await resume('starts afresh', { will: will('starts afresh') })).vanish();
  await (await resume('stays away', { will: will('stays away') })).vanish();
  await (await resume('expires', { will: will('expires'), properties: { sessionExpiryInterval: 5 } })).vanish();
  await clock.advance(4999);
  await resume('returns');
  await connect('starts afresh');
  assert.equal(await subscriber.texts(), ['starts afresh']);
  await clock.advance(5000);
  assert.equal(await subscriber.texts(), ['expires']);
  await clock.advance(60_000);
  assert.equal(await subscriber.texts(), ['stays away']);
});

test('[MQTT-3.1.4-3] a second connection takes over, and the first is told', async () => {
  const { resume, subscriber, publisher } = await pair('will');
  const first = await resume('c', { will: { topic: 'will', payload: 'taken' } });
  await first.subscribe('t');
  const second = await resume('c');
  assert.is(await lastWord(first), 0x8e);
  assert.ok(second.connack.sessionPresent);
  publisher.publish('t', 'x');
  assert.equal([await subscriber.texts(), await second.texts()], [['taken'], ['x']]);
});

test('[MQTT-3.1.3-6] clients with no id each get their own', async () => {
  const { connect, status } = await simulatedBroker();
  const clients = [await connect(''), await connect(''), await connect('', { version: 4 })];
  assert.is(new Set(status().clients.map(({ id }) => id)).size, 3);
  assert.is(clients[0].connack.properties.assignedClientIdentifier, status().clients[0].id);
});

test("a Mosquitto bridge does not hear itself, and gets the publisher's retain flag", async () => {
  const { publisher, subscriber } = await pair('t', { version: 4, bridgeMode: true });
  subscriber.publish('t', 'own');
  publisher.publish('t', 'theirs', { retain: true });
  assert.equal(pick(await subscriber.take(), 'text', 'retain'), [['theirs', true]]);
});

test.run();
