import * as assert from 'uvu/assert';
import { simulatedBroker } from '../support/broker.ts';
import { test } from '../support/suite.ts';
import { BAD_CONNECTS, BAD_OPENINGS, BAD_PACKETS, bytesFor, ODD_PACKETS } from './vectors.ts';

let world;
let bystander;
test.before(async () => {
  world = await simulatedBroker();
  bystander = await world.connect('bystander');
  await bystander.subscribe('will');
});

/** Sends it whole, and on another connection a byte at a time. */
const inPieces = (bytes) => [[bytes], [...bytes].map((byte) => Buffer.of(byte))];

async function assertRefused(client, cmd, code) {
  const answers = await client.take();
  assert.ok(client.isClosed, `MQTT level ${client.version} stayed open`);
  if (client.version < 5) return assert.equal(answers, []);
  assert.equal(
    answers.map((answer) => [answer.cmd, answer.reasonCode]),
    [[cmd, code]],
  );
  assert.ok(answers[0].properties.reasonString.length > 10);
}

for (const [clause, what, versions, bytes, code] of BAD_CONNECTS) {
  test(`[${clause}] a CONNECT with ${what} is refused`, async () => {
    for (const version of versions) {
      for (const pieces of inPieces(bytesFor(bytes, version))) {
        const client = world.open(version);
        for (const piece of pieces) client.send(piece);
        await assertRefused(client, 'connack', code);
      }
    }
  });
}

for (const [clause, what, versions, bytes, code] of BAD_PACKETS) {
  test(`[${clause}] ${what} closes the connection, and sends its will`, async () => {
    for (const version of versions) {
      for (const pieces of inPieces(bytesFor(bytes, version))) {
        const client = await world.connect('c', { version, will: { topic: 'will', payload: 'gone' } });
        for (const piece of pieces) client.send(piece);
        await assertRefused(client, 'disconnect', code);
        assert.equal(await bystander.texts(), ['gone']);
      }
    }
  });
}

for (const [clause, what, bytes, answer] of BAD_OPENINGS) {
  test(`[${clause}] opening with ${what} is refused`, async () => {
    const client = world.open(4);
    client.send(bytes);
    const codes = (await client.take()).map(({ returnCode }) => returnCode);
    assert.equal(codes, [...answer.subarray(3)]);
    assert.ok(client.isClosed);
  });
}

for (const [clause, what, versions, bytes, answer] of ODD_PACKETS) {
  test(`[${clause}] ${what} is answered`, async () => {
    for (const version of versions) {
      const client = await world.connect('odd', { version });
      client.send(bytesFor(bytes, version));
      assert.is((await client.next())?.cmd, answer);
      assert.not.ok(client.isClosed);
    }
  });
}

test('[MQTT-3.1.4-6] nothing that follows a refused CONNECT is carried out', async () => {
  const client = world.open();
  client.send(bytesFor(BAD_CONNECTS.at(-1)[3]));
  client.publish('will', 'smuggled');
  await assertRefused(client, 'connack', 0x8c);
  assert.equal(await bystander.texts(), []);
});

test('an acknowledgement of the wrong kind is out of turn', async () => {
  for (const [qos, cmd] of [
    [1, 'pubrec'],
    [1, 'pubcomp'],
    [2, 'puback'],
    [2, 'pubcomp'],
  ]) {
    const client = await world.connect('c');
    await client.subscribe('turn');
    bystander.publish('turn', 'x', { qos });
    client.send({ cmd, messageId: (await client.next()).messageId, reasonCode: 0 });
    await assertRefused(client, 'disconnect', 0x82);
  }
});

test.run();
