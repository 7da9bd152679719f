/**
 * Reads and writes a plain socket without Node's streams, which allocate a buffer for each read and a request for each
 * write. That is a third of the cost of a small message. No public API gives an accepted socket an `onread` or tells its
 * descriptor, so this file uses the private `_handle`. If a later Node keeps that elsewhere, the streams are used.
 */
import { writeSync } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { READ_BYTES } from './socket-ring.ts';

/** Each read is handled before the next is made, so one buffer serves all sockets. */
const INPUT = Buffer.allocUnsafeSlow(READ_BYTES);

interface Internals {
  _handle?: { fd?: number; reading?: boolean } | null;
  encrypted?: boolean;
}

export interface DirectSocket {
  /** Takes the original's place. It emits no `data`, and closing either of the two closes both. */
  readonly socket: Socket;
  /** Valid while the socket is writable. */
  readonly fd: number;
}

/** Undefined for TLS, and for a socket that has been used. The bytes are valid only during the call of `onRead`. */
export function takeOver(original: Socket, onRead: (bytes: Buffer, length: number) => void): DirectSocket | undefined {
  const internals = original as Internals;
  const { _handle: handle, encrypted } = internals;
  const isUsed = handle?.reading === true || original.bytesRead > 0 || original.bytesWritten > 0;
  if (handle?.fd === undefined || handle.fd < 0 || encrypted === true || isUsed) return undefined;
  internals._handle = null;
  const onread = { buffer: INPUT, callback: (length: number): void => onRead(INPUT, length) };
  const socket = new Socket({ handle, onread } as SocketConstructorOpts);
  socket.once('close', () => original.destroy());
  original.once('close', () => socket.destroy());
  return { socket, fd: handle.fd };
}

/** How many of the bytes the kernel took at once. Write the rest to the socket, which waits for room or reports the error. */
export function tryWrite(fd: number, bytes: Buffer): number {
  try {
    return writeSync(fd, bytes, 0, bytes.length);
  } catch {
    return 0;
  }
}
