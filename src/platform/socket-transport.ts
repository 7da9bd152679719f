import type { Socket } from 'node:net';
import type { Writable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { NO_BYTES } from '../base/bytes.ts';
import { takeOver, tryWrite } from './direct-socket.ts';
import type { Receiver, Transport } from './transport.ts';

/** How much a direct socket reads during a pause, as Node's streams do. Only a socket that is read notices a reset. */
const READ_AHEAD_BYTES = 16 * 1024;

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
  private isPaused = false;
  /** Defined for a direct socket. */
  private fd: number | undefined = undefined;
  private receiver: Receiver | undefined = undefined;
  /** What a direct socket has read during a pause. */
  private readAhead: Buffer = NO_BYTES;
  private ending: NodeJS.Immediate | undefined = undefined;

  constructor(private socket: Socket) {
    this.address = peerAddress(socket);
    socket.on('error', () => {});
  }

  start(receiver: Receiver): void {
    if (this.socket.destroyed) return queueMicrotask(() => receiver.onClose(undefined));
    this.receiver = receiver;
    const direct = takeOver(this.socket, (bytes, length) => this.onRead(bytes, length));
    const socket = direct?.socket ?? this.socket.on('data', (chunk) => receiver.onBytes(chunk, 0, chunk.length));
    this.socket = socket;
    this.fd = direct?.fd;
    let failure: Error | undefined;
    socket.allowHalfOpen = true;
    socket.on('end', () => this.endAfterReplies());
    socket.on('error', (error) => (failure = error));
    socket.on('close', () => {
      this.passReadAhead();
      receiver.onClose(failure);
    });
    socket.resume();
  }

  write(bytes: Buffer, done: () => void): boolean {
    const { socket, fd } = this;
    const sent = fd !== undefined && socket.writable && socket.writableLength === 0 ? tryWrite(fd, bytes) : 0;
    return sent === bytes.length || writeToStream(socket, bytes.subarray(sent), done);
  }

  setPaused(paused: boolean): void {
    this.isPaused = paused;
    if (paused && this.fd === undefined) this.socket.pause();
    if (paused) return;
    if (this.readAhead.length === 0) this.resume();
    // Not at once, since the caller may be a reader of the ring.
    else process.nextTick(() => this.isPaused || this.resume());
  }

  end(): void {
    this.socket.end();
  }

  destroy(): void {
    this.socket.destroy();
  }

  private onRead(bytes: Buffer, length: number): void {
    if (!this.isPaused && this.readAhead.length === 0) return this.receiver?.onBytes(bytes, 0, length);
    this.readAhead = Buffer.concat([this.readAhead, bytes.subarray(0, length)]);
    if (this.readAhead.length >= READ_AHEAD_BYTES) this.socket.pause();
  }

  private passReadAhead(): void {
    const bytes = this.readAhead;
    this.readAhead = NO_BYTES;
    if (bytes.length > 0) this.receiver?.onBytes(bytes, 0, bytes.length);
  }

  private resume(): void {
    this.socket.resume();
    this.passReadAhead();
    if (this.socket.readableEnded) this.endAfterReplies();
  }

  /** After a half-close, the peer still gets the replies to its input that is in the ring or behind a pause. */
  private endAfterReplies(): void {
    clearImmediate(this.ending);
    this.ending = setImmediate(() => this.isPaused || this.socket.end());
  }
}

/** `Transport.write` for one of Node's streams. */
export function writeToStream(stream: Writable, bytes: Buffer, done: () => void): boolean {
  if (!stream.writable) return true;
  stream.write(bytes);
  if (stream.writableLength === 0) return true;
  // Only now is a callback asked for: each costs a trip through the tick queue.
  stream.write(NO_BYTES, done);
  return false;
}

/** Resolves when the stream can take more, or has closed. */
export function drained(stream: Writable): Promise<void> {
  return new Promise((resolve) => {
    if (stream.destroyed || !stream.writableNeedDrain) return resolve();
    const done = (): void => resolve(void stream.off('drain', done).off('close', done));
    stream.on('drain', done).on('close', done);
  });
}
