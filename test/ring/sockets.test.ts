import { once } from 'node:events';
import { connect } from 'node:net';
import * as assert from 'uvu/assert';
import { MemoryBudget } from '../../src/base/memory.ts';
import { SystemClock } from '../../src/platform/clock.ts';
import { Connection } from '../../src/platform/connection.ts';
import { Network } from '../../src/platform/network.ts';
import { listen } from '../../src/platform/server.ts';
import { SocketTransport } from '../../src/platform/socket-transport.ts';
import { SimulatedClock } from '../support/clock.ts';
import { cleanUp, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const READ_BYTES = 64 * 1024;

function makeNetwork(clock = new SimulatedClock()) {
  const limits = { client_buffer: 2 ** 23, total_buffer: 2 ** 26 };
  const disk = { isCongested: false, waiting: [] };
  const backpressure = {
    isCongested: () => disk.isCongested,
    isSaturated: () => false,
    whenRelieved: (resume) => disk.waiting.push(resume),
  };
  const storage = { appends: 0, backpressure };
  return { network: new Network(clock, limits, new MemoryBudget(limits), storage), clock, disk, storage };
}

/** A connection on a simulated transport. `events` are what its receiver has been given. */
function open(network, onText = () => {}) {
  const peer = { events: [], isPaused: false };
  const connection = new Connection(network, {
    start: (receiver) => {
      peer.send = (text) => receiver.onBytes(Buffer.from(text), 0, text.length);
      peer.close = () => receiver.onClose(undefined);
    },
    setPaused: (isPaused) => (peer.isPaused = isPaused),
    destroy() {},
  });
  connection.start({
    onBytes: (bytes, start, end) => {
      peer.events.push(bytes.toString('latin1', start, end));
      onText(connection);
    },
    onClose: () => peer.events.push('closed'),
  });
  return Object.assign(peer, { inbound: connection.inbound });
}

test('each connection gets its own records whole and in order, whatever their size, and then its close', async () => {
  const { network, clock } = makeNetwork();
  const peers = [open(network), open(network)];
  const sent = [[], []];
  const sizes = [...Array(9000).fill(1), 0, 40_000, 5, 131_056, 131_057, 7, 300_000, 65_536, 131_056, 3];
  for (const [i, size] of sizes.entries()) {
    sent[i % 2].push(String(i % 10).repeat(size));
    peers[i % 2].send(sent[i % 2].at(-1));
  }
  for (const peer of peers) peer.close();
  await clock.settle();
  for (const [i, { events }] of peers.entries()) assert.is(events.join() === [...sent[i], 'closed'].join(), true);
});

test('the close of a paused connection waits behind its input', async () => {
  const { network, clock } = makeNetwork();
  const peer = open(network, ({ inbound }) => inbound.pause());
  peer.send('a');
  peer.send('b');
  peer.close();
  for (const expected of [['a'], ['a', 'b'], ['a', 'b', 'closed']]) {
    await clock.settle();
    assert.equal(peer.events, expected);
    if (!expected.includes('closed')) peer.inbound.resume();
  }
  assert.is(network.memory.used.input, 0);
});

test('a connection that is never resumed still closes, and frees its input', async () => {
  const { network, clock } = makeNetwork();
  const peer = open(network, ({ inbound }) => inbound.pause());
  peer.send('a');
  peer.send('b');
  peer.close();
  await clock.advance(30_000);
  assert.equal(peer.events, ['a', 'closed']);
  assert.is(network.memory.used.input, 0);
});

test('a fast sender is paused after one read while the disk is congested, and loses nothing', async () => {
  const { network, clock, disk } = makeNetwork();
  const peer = open(network);
  disk.isCongested = true;
  while (!peer.isPaused) peer.send('x'.repeat(READ_BYTES));
  assert.is(network.memory.used.input, READ_BYTES);

  disk.isCongested = false;
  disk.waiting.shift()();
  await clock.settle();
  assert.equal([peer.events.join('').length, peer.isPaused, network.memory.used.input], [READ_BYTES, false, 0]);
});

/** A client, and the server's socket for it. One that is `isUsed` has been written to, so it keeps Node's streams. */
async function socketPair(isUsed = false) {
  let accept;
  const accepted = new Promise((resolve) => (accept = resolve));
  const server = await listen({ host: '127.0.0.1', port: 0 }, console, accept);
  cleanUp(server.close);
  const client = connect(server.address);
  cleanUp(() => client.destroy());
  const socket = await accepted;
  if (isUsed) await Promise.all([once(client, 'data'), socket.write('hello')]);
  return {
    client,
    socket,
    connection: new Connection(makeNetwork(new SystemClock()).network, new SocketTransport(socket)),
  };
}

for (const [how, isUsed] of [
  ['read directly', false],
  ["read through Node's streams", true],
]) {
  for (const isPaused of [false, true]) {
    test(`a socket ${how} that half-closes gets its reply${isPaused ? ' after a pause' : ''}, and then the close`, async () => {
      const { client, socket, connection } = await socketPair(isUsed);
      let [reply, isClosed] = ['', false];
      const onBytes = async (bytes, start, end) => {
        const text = bytes.toString('latin1', start, end);
        if (!isPaused) return connection.write(text);
        connection.inbound.pause();
        await waitFor('the half-close', () => (isUsed ? socket.readableEnded : client.writableFinished));
        await new Promise(setImmediate);
        connection.write(text);
        connection.inbound.resume();
      };
      connection.start({ onBytes, onClose: () => (isClosed = true) });
      assert.is(socket.listenerCount('data'), Number(isUsed));
      client.on('data', (chunk) => (reply += chunk));
      await once(client.end('ping'), 'close');
      assert.is(reply, 'ping');
      await waitFor('the close', () => isClosed && socket.destroyed);
    });
  }

  /** The first input has come, and has paused the connection. */
  const pausedPair = async (onText = () => {}) => {
    const pair = await socketPair(isUsed);
    const { client, connection } = pair;
    const received = [];
    const onBytes = (bytes, start, end) => {
      if (received.push(bytes.toString('latin1', start, end)) === 1) connection.inbound.pause();
      else onText(received.at(-1));
    };
    connection.start({ onBytes, onClose: () => {} });
    client.write('first');
    await waitFor('the pause', () => received.length > 0);
    return { ...pair, received };
  };

  test(`a socket ${how} is closed if its peer resets it during a pause`, async () => {
    const { client, socket } = await pausedPair();
    await new Promise((resolve) => client.write('second', resolve));
    // Node takes a reset that comes in the same turn as input for a half-close.
    for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
    client.resetAndDestroy();
    await waitFor('the close', () => socket.destroyed, 5000);
  });

  test(`a socket ${how} answers what came during a pause, though a half-close followed`, async () => {
    const { client, connection } = await pausedPair((text) => connection.write(text));
    let reply = '';
    client.on('data', (chunk) => (reply += chunk));
    await once(client.end('second'), 'finish');
    await new Promise(setImmediate);
    connection.inbound.resume();
    await once(client, 'close');
    assert.is(reply, 'second');
  });

  test(`a socket ${how} holds up a fast sender during each pause, and keeps its bytes in order`, async () => {
    const { client, connection, received } = await pausedPair(() => {
      connection.inbound.pause();
      setImmediate(() => connection.inbound.resume());
    });
    const sent = Array.from({ length: 2_000_000 }, (_, n) => n).join();
    client.write(sent);
    for (let turn = 0; turn < 200; turn++) await new Promise(setImmediate);
    assert.ok(client.writableLength > 0);
    connection.inbound.resume();
    await waitFor('all input', () => connection.inbound.byteCount === 'first'.length + sent.length);
    await waitFor('the same bytes', () => received.join('') === `first${sent}`, 5000);
  });
}

test('output that the kernel takes only in part arrives whole and in order', async () => {
  const { client, connection } = await socketPair();
  connection.start({ onBytes: () => {}, onClose: () => {} });
  const sent = [];
  const send = () => {
    sent.push(Buffer.from(`${sent.length},`.repeat(3001)));
    connection.write(sent.at(-1));
    connection.flush();
  };
  while (!connection.needsDrain()) send();
  const received = [];
  client.on('data', (chunk) => received.push(chunk) === 1 && (send(), connection.close()));
  await once(client, 'end');
  assert.ok(Buffer.concat(received).equals(Buffer.concat(sent)));
});

test('destroying the socket that a listener knows ends the connection, and a later write goes nowhere', async () => {
  const { client, socket, connection } = await socketPair();
  const closed = new Promise((onClose) => connection.start({ onBytes: () => {}, onClose }));
  socket.destroy();
  await Promise.all([closed, once(client.resume(), 'close')]);
  const next = await socketPair();
  connection.write('stale');
  connection.flush();
  next.socket.end('fresh');
  assert.is(String(await once(next.client, 'data')), 'fresh');
});

test.run();
