import { once } from 'node:events';
import { connect } from 'node:net';
import { cleanUp } from './suite.ts';
import { waitFor } from './wait.ts';

export { freePort } from '../../scripts/lib/free-port.mjs';

/** A raw connection to a loopback port or a socket's path. `bytes` holds what has arrived and has not been taken. */
export async function connectTo(where) {
  const socket =
    typeof where === 'string' ? connect(where) : connect({ port: where, host: '127.0.0.1', noDelay: true });
  cleanUp(() => socket.destroy());
  await once(socket, 'connect');
  const consume = (length) => {
    const taken = peer.bytes.subarray(0, length);
    peer.bytes = peer.bytes.subarray(length);
    return taken;
  };
  const until = (what, probe) =>
    waitFor(what, () => {
      const result = probe();
      if (!result && peer.isClosed) throw new Error(`closed before ${what}, after ${JSON.stringify(`${peer.bytes}`)}`);
      return result;
    });
  const peer = {
    socket,
    bytes: Buffer.alloc(0),
    isClosed: false,
    write: (data) => socket.write(data),
    take: (length) => until(`${length} bytes`, () => peer.bytes.length >= length && consume(length)),
    /** Takes the next line, and returns it without its ending. */
    line: async () => {
      const line = await until('a line', () => peer.bytes.includes('\n') && consume(peer.bytes.indexOf('\n') + 1));
      return line.toString().replace(/\r?\n$/, '');
    },
    closed: () => waitFor('the connection to close', () => peer.isClosed),
  };
  socket.on('data', (chunk) => (peer.bytes = Buffer.concat([peer.bytes, chunk])));
  socket.on('error', () => {}).on('close', () => (peer.isClosed = true));
  return peer;
}
