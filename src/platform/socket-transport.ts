import { Socket, type SocketConstructorOpts } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { NO_BYTES } from '../base/bytes.ts';
import type { Receiver, Transport } from './connection.ts';

/** Every plain socket is read into this one buffer, and parsed there before the next read. */
const INPUT = Buffer.allocUnsafeSlow(64 * 1024);

export function peerAddress(socket: Socket): string {
  return socket.remoteAddress?.replace(/^::ffff:/, '') ?? 'local';
}

/** The common name in the client's certificate, if the listener has verified one; its fingerprint if it has no name. */
export function certifiedName(socket: Socket): string | undefined {
  if (!(socket as TLSSocket).authorized) return undefined;
  const { subject, fingerprint256 } = (socket as TLSSocket).getPeerCertificate();
  return [subject?.CN].flat().at(-1) || fingerprint256;
}

/** A socket that is connected and has not been read yet. */
export class SocketTransport implements Transport {
  readonly address: string;

  constructor(private socket: Socket) {
    this.address = peerAddress(socket);
    socket.on('error', () => {});
  }

  start(receiver: Receiver): void {
    const original = this.socket;
    if (original.destroyed) return queueMicrotask(() => receiver.onClose(undefined));
    const socket = (this.socket = readInPlace(original, receiver) ?? original);
    if (socket === original) socket.on('data', (chunk: Buffer) => receiver.onBytes(chunk, 0, chunk.length));
    let failure: Error | undefined;
    socket.on('error', (error) => (failure = error));
    socket.on('close', () => {
      original.destroy();
      receiver.onClose(failure);
    });
    if (socket !== original) original.on('close', () => socket.destroy());
    socket.resume();
  }

  write(bytes: Buffer, done: () => void): boolean {
    const { socket } = this;
    if (!socket.writable) return true;
    socket.write(bytes);
    if (socket.writableLength === 0) return true;
    // Only now is a callback asked for: each costs a trip through the tick queue.
    socket.write(NO_BYTES, done);
    return false;
  }

  setPaused(paused: boolean): void {
    if (paused) this.socket.pause();
    else this.socket.resume();
  }

  end(): void {
    this.socket.end();
  }

  destroy(): void {
    this.socket.destroy();
  }
}

/**
 * Node allocates a buffer for each read unless a socket is made with `onread`, which a server cannot ask for. So the
 * handle moves to a socket that is. Returns undefined for TLS, or if a later Node keeps its handle elsewhere.
 */
function readInPlace(socket: Socket, receiver: Receiver): Socket | undefined {
  const inner = socket as unknown as { _handle?: { reading?: boolean } | null; encrypted?: boolean };
  const handle = inner._handle;
  if (!handle || handle.reading === true || inner.encrypted === true || socket.readableLength > 0) return undefined;
  inner._handle = null;
  const callback = (length: number): void => receiver.onBytes(INPUT, 0, length);
  return new Socket({ handle, onread: { buffer: INPUT, callback } } as SocketConstructorOpts);
}
