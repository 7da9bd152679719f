import { type ByteSink, copyBytes, NO_BYTES } from '../base/bytes.ts';
import type { Clock, Timer } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import { BufferPool } from './buffer-pool.ts';

/** Output that has gathered to this size is written without waiting for the end of the batch. */
const FLUSH_BYTES = 128 * 1024;
/** A backlog this small never counts against the budget that all connections share. */
const SMALL_BACKLOG_BYTES = 32 * 1024;
/** How long a closing connection goes on reading. Closing with input unread resets it, and loses our last words. */
const LINGER_MS = 2000;

export const NO_ROOM_FOR_INPUT = 'there is no room for its input within limits.total_buffer';

export interface Receiver {
  /** `bytes[start..end)` is valid only during the call. */
  onBytes(bytes: Buffer, start: number, end: number): void;
  /** Called once, however it ends, and never from within a call to the connection. */
  onClose(error: Error | undefined): void;
  /** Output that had been held up has all been taken. */
  onDrain?(): void;
  /** For a transport: it now keeps this much of a message that is not yet whole. */
  onGathering?(bytes: number): void;
  /** For a connection: what its transport keeps does not fit the budget. Unless this closes it, it is cut off. */
  onNoRoom?(): void;
}

/** What carries a connection's bytes: a socket, a WebSocket, or a simulation. */
export interface Transport {
  readonly address: string;
  start(receiver: Receiver): void;
  /** Returns true if it is done with `bytes`; else it calls `done` when it is. */
  write(bytes: Buffer, done: () => void): boolean;
  setPaused(paused: boolean): void;
  /** Says that nothing more will be written. */
  end(): void;
  destroy(): void;
}

/** What all connections share: their buffers, their budget, and the flush at the end of each batch. */
export class Network {
  readonly pool = new BufferPool();
  /** Output that peers have yet to take. */
  backlogBytes = 0;
  /** Input that waits for the rest of its packet. */
  inputBytes = 0;
  private dirty: Connection[] = [];

  constructor(
    readonly clock: Clock,
    readonly limits: Limits,
  ) {}

  flushSoon(connection: Connection): void {
    if (this.dirty.push(connection) === 1) this.clock.soon(this.flush);
  }

  private readonly flush = (): void => {
    const { dirty } = this;
    this.dirty = [];
    for (const connection of dirty) connection.flush();
  };
}

/**
 * A byte stream to one peer. Encoders write into it in place, and it goes out in one write at the end of the batch. It
 * takes whatever it is given, so before adding a message, ask `isOverBudget`.
 */
export class Connection implements ByteSink {
  bytes: Buffer = NO_BYTES;
  length = 0;
  bytesIn = 0;
  bytesOut = 0;
  /** False from `close` or `destroy` on: input is then ignored, and so is further output. */
  isOpen = true;

  private receiver: Receiver | undefined;
  private writing: Buffer | undefined;
  private writingLength = 0;
  /** This connection's part of the network's backlog. */
  private countedBytes = 0;
  private chargedBytes = 0;
  /** Its input that is kept by the protocol and by the transport, and how much of the budget for all they may use. */
  private inputBytes = 0;
  private gatheredBytes = 0;
  private inputShare = 1;
  private failure: Error | undefined;
  private lastLength = 0;
  private pauses = 0;
  private isEnded = false;
  private linger: Timer | undefined;

  constructor(
    private readonly network: Network,
    private readonly transport: Transport,
  ) {}

  get address(): string {
    return this.transport.address;
  }

  get backlogBytes(): number {
    return this.length + this.writingLength;
  }

  start(receiver: Receiver): void {
    this.receiver = receiver;
    this.transport.start({
      onBytes: (bytes, start, end) => {
        this.bytesIn += end - start;
        if (this.isOpen) receiver.onBytes(bytes, start, end);
      },
      onGathering: (bytes) => this.onGathering(bytes),
      onClose: (error) => {
        this.destroy();
        this.countInput(0, 0);
        receiver.onClose(this.failure ?? error);
      },
    });
  }

  /** Whether the peer is so far behind that it may be given no more. `share` is how much of each budget may be used. */
  isOverBudget(share = 1): boolean {
    return this.exceeds((this.writing === undefined ? 0 : this.backlogBytes) + this.chargedBytes, share);
  }

  /** Whether it is over budget on what has been written alone. Then `onDrain` will be called, if the peer reads. */
  isChoked(): boolean {
    return this.writing !== undefined && this.exceeds(this.length, 1);
  }

  /** Counts output that is kept for the peer elsewhere against the budgets. Give it all back, as negative bytes. */
  charge(bytes: number): void {
    this.chargedBytes += bytes;
    this.network.backlogBytes += bytes;
  }

  /** Says how much of the peer's input is being kept, and returns whether `share` of the budget for all has room for it. */
  holdInput(bytes: number, share = 1): boolean {
    this.inputShare = share;
    return this.countInput(bytes, this.gatheredBytes);
  }

  /** Whether a source that can wait, such as a channel, should wait for `onDrain`. */
  isHeldUp(): boolean {
    return this.writing !== undefined && this.length >= SMALL_BACKLOG_BYTES;
  }

  reserve(count: number): void {
    if (this.length + count > this.bytes.length) this.grow(count);
  }

  write(data: Uint8Array | string, start = 0, end?: number): void {
    const source = typeof data === 'string' ? Buffer.from(data) : data;
    this.reserve((end ?? source.length) - start);
    this.length = copyBytes(source, start, end ?? source.length, this.bytes, this.length);
  }

  /** Stops reading until a matching `resume`. The bytes at hand are still delivered. */
  pause(): void {
    if (this.pauses++ === 0 && this.isOpen) this.transport.setPaused(true);
  }

  resume(): void {
    if (--this.pauses === 0 && this.isOpen) this.transport.setPaused(false);
  }

  /** Writes what has gathered. On a WebSocket that is one message, so call it to end one. */
  flush(): void {
    const { bytes, length } = this;
    if (this.writing === undefined) {
      this.bytes = NO_BYTES;
      this.length = 0;
      if (length === 0 || this.isEnded || this.send(bytes, length)) this.network.pool.give(bytes);
      if (!this.isOpen && !this.isEnded) {
        this.isEnded = true;
        this.transport.end();
      }
    }
    this.count();
  }

  /** Sends what has been written, and hangs up. */
  close(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.transport.setPaused(false);
    this.linger = this.network.clock.after(LINGER_MS, () => this.destroy());
    this.flush();
  }

  destroy(): void {
    this.isOpen = false;
    this.isEnded = true;
    this.writing = undefined;
    this.writingLength = 0;
    this.linger?.cancel();
    this.countInput(0, 0);
    this.flush();
    this.transport.destroy();
  }

  private onGathering(bytes: number): void {
    if (this.isOpen && this.countInput(this.inputBytes, bytes)) return;
    if (this.isOpen) this.receiver?.onNoRoom?.();
    if (this.isOpen) this.failure = new Error(NO_ROOM_FOR_INPUT);
    // One that has been hung up on may say its goodbye, and no more.
    if (this.isOpen || bytes > SMALL_BACKLOG_BYTES) this.destroy();
  }

  private countInput(inputBytes: number, gatheredBytes: number): boolean {
    const { network } = this;
    const bytes = inputBytes + gatheredBytes;
    const growth = bytes - this.inputBytes - this.gatheredBytes;
    network.inputBytes += growth;
    this.inputBytes = inputBytes;
    this.gatheredBytes = gatheredBytes;
    if (growth <= 0 || bytes <= SMALL_BACKLOG_BYTES) return true;
    return network.inputBytes <= network.limits.total_buffer * this.inputShare;
  }

  private exceeds(ownBytes: number, share: number): boolean {
    const { limits, backlogBytes } = this.network;
    if (ownBytes <= SMALL_BACKLOG_BYTES) return false;
    return ownBytes > limits.client_buffer * share || backlogBytes > limits.total_buffer * share;
  }

  private send(bytes: Buffer, length: number): boolean {
    this.bytesOut += length;
    this.lastLength = length;
    if (this.transport.write(bytes.subarray(0, length), this.onWritten)) return true;
    this.writing = bytes;
    this.writingLength = length;
    return false;
  }

  private readonly onWritten = (): void => {
    if (this.writing === undefined) return;
    this.network.pool.give(this.writing);
    this.writing = undefined;
    this.writingLength = 0;
    this.flush();
    if (this.isOpen) this.receiver?.onDrain?.();
  };

  private grow(count: number): void {
    const { pool } = this.network;
    if (this.length >= FLUSH_BYTES / 2 && this.length + count > FLUSH_BYTES) this.flush();
    if (this.bytes === NO_BYTES) this.network.flushSoon(this);
    // Batches tend to be alike, so starting at the size of the last one saves growing step by step.
    const grown = pool.take(Math.max(this.length + count, Math.min(this.lastLength, FLUSH_BYTES)));
    copyBytes(this.bytes, 0, this.length, grown, 0);
    pool.give(this.bytes);
    this.bytes = grown;
    this.count();
  }

  private count(): void {
    const heldBytes = this.writing === undefined ? 0 : this.writing.length + this.bytes.length;
    this.network.backlogBytes += heldBytes - this.countedBytes;
    this.countedBytes = heldBytes;
  }
}
