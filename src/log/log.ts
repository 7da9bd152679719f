import type { Timer } from '../base/clock.ts';
import type { Disk } from '../base/disk.ts';
import type { LogContext, Syncable } from './context.ts';
import { seal } from './record.ts';
import { listSegments, type Segment } from './segments.ts';
import { type Block, Tail } from './tail.ts';
import { Writer, type WriterTarget } from './writer.ts';

/** Records gather this long before they are written: well inside the promised 100 ms. */
const WRITE_DELAY_MS = 60;
/** The longest that anything stays unsynced. */
const SYNC_DELAY_MS = 30_000;
/** As the unsynced bytes grow past these, a write starts, then a sync, then sources pause, then records are given up. */
const EAGER_WRITE_BYTES = 256 * 1024;
const EAGER_SYNC_BYTES = 2 * 2 ** 20;
const CONGESTED_BYTES = 5 * 2 ** 20;
const MAX_TAIL_BYTES = 8 * 2 ** 20;
/** A disk that finishes nothing for this long is stalled, not slow, and live traffic stops waiting for it. */
const STALL_MS = 1000;

/**
 * Makes what is read from these segments what the card holds, since from here on it counts as synced. What a crashed
 * process wrote to the last may be in the page cache only; and what a failed sync left there, no later sync writes.
 */
async function inherit(disk: Disk, segments: readonly Segment[]): Promise<void> {
  for (const segment of segments) {
    try {
      const file = await disk.open(segment.path);
      if (segment === segments.at(-1)) await file.sync().catch(() => {});
      file.evict();
      await file.close();
    } catch {
      // It must always start. Reading or writing will report what is wrong with the disk.
    }
  }
}

/** An append-only sequence of records. Appending never waits: the disk catches up behind it. */
export class Log implements Syncable, WriterTarget {
  readonly tail: Tail;
  readonly salt: number;
  readonly writer: Writer;
  /** Called after each sync. */
  afterSync: () => void = () => {};

  private segmentStart: number;
  private eagerSyncAt: number;
  /** Whether records have been given up, so that some positions hold nothing. */
  private hasGaps = false;
  private writeTimer: Timer | undefined;
  private syncTimer: Timer | undefined;

  private constructor(
    readonly context: LogContext,
    readonly folder: string,
    readonly segments: Segment[],
    readonly inherited: Promise<unknown>,
  ) {
    const last = segments.at(-1);
    this.salt = last?.salt ?? Math.floor(context.random() * 2 ** 32);
    this.tail = new Tail(last === undefined ? 0 : last.start + last.size);
    this.writer = new Writer(this);
    this.segmentStart = this.tail.end;
    this.eagerSyncAt = this.tail.end + EAGER_SYNC_BYTES;
  }

  /** New records go to a new segment: the last one's end may be torn. `replayed` is the segments that recovery reads. */
  static async open(context: LogContext, folder: string, replayed: 'last' | 'all'): Promise<Log> {
    const segments = await listSegments(context.disk, folder);
    const believed = segments.slice(replayed === 'last' ? -1 : 0);
    const { done } = await context.openings.run(folder, () => inherit(context.disk, believed));
    return new Log(context, folder, segments, done);
  }

  /** The position of the oldest record. */
  get start(): number {
    return this.segments.length > 0 ? this.segments[0].start : this.tail.start;
  }

  get sizeBytes(): number {
    if (!this.hasGaps) return this.tail.end - this.start;
    const unwrittenBytes = this.tail.end - Math.max(this.writer.written, this.tail.start);
    return this.segments.reduce((sum, { size }) => sum + size, unwrittenBytes);
  }

  get failure(): Error | undefined {
    return this.writer.failure;
  }

  /** The size of the segment that records now go to. */
  get segmentBytes(): number {
    return this.tail.end - this.segmentStart;
  }

  /** Whether the disk is so far behind that the owner must refuse records, or `abandonOldest`. */
  isTailFull(): boolean {
    return this.tail.end - Math.max(this.writer.synced, this.tail.start) > MAX_TAIL_BYTES;
  }

  /** Whether sources should wait for a disk that is working, but slower than they are. */
  isCongested(): boolean {
    const { writer } = this;
    if (this.tail.end - writer.synced < CONGESTED_BYTES || writer.failure !== undefined) return false;
    return this.context.clock.monotonicMs() - writer.progressMs < STALL_MS;
  }

  /** Room for a record of up to `length` bytes, at `block.length`. */
  claim(length: number): Block {
    return this.tail.claim(length);
  }

  /** Appends the record that was written to the claim. With `hasSequel`, no write or sync may end at it. */
  commit(block: Block, length: number, hasSequel = false): void {
    seal(block, block.length, length, this.salt);
    this.tail.commit(block, length);
    this.context.totals.appends++;
    if (this.writeTimer === undefined || this.syncTimer === undefined) this.startTimers();
    if (hasSequel) return;
    if (this.tail.end - this.writer.written > EAGER_WRITE_BYTES) this.writer.write();
    if (this.tail.end > this.eagerSyncAt) this.sync();
  }

  startSegment(): void {
    this.tail.breakSegment();
    this.segmentStart = this.tail.end;
  }

  sync(done: (stored: boolean) => void = () => {}): void {
    this.eagerSyncAt = this.tail.end + EAGER_SYNC_BYTES;
    this.writer.sync(done);
  }

  /** Makes room in a full tail by giving up records that the disk never took. Returns them. */
  abandonOldest(): Block | undefined {
    if (this.writer.failure === undefined) this.writer.fail(new Error('the disk has stopped answering'));
    this.hasGaps = true;
    return this.tail.abandonOldest();
  }

  /** Removes the oldest segment, which must not be the one being written. */
  async removeOldest(): Promise<void> {
    await this.context.disk.remove(this.segments[0].path);
    this.segments.shift();
  }

  onSynced(): void {
    this.tail.trim(this.writer.synced);
    if (this.writer.synced === this.tail.end) this.rest();
    this.afterSync();
  }

  async close(): Promise<void> {
    await this.writer.close();
    this.rest();
  }

  private startTimers(): void {
    const { clock, unsynced } = this.context;
    unsynced.add(this);
    this.writeTimer ??= clock.after(WRITE_DELAY_MS, () => {
      this.writeTimer = undefined;
      this.writer.write();
    });
    this.syncTimer ??= clock.after(SYNC_DELAY_MS, () => {
      this.syncTimer = undefined;
      this.sync();
    });
  }

  private rest(): void {
    this.context.unsynced.delete(this);
    this.writeTimer?.cancel();
    this.syncTimer?.cancel();
    this.writeTimer = this.syncTimer = undefined;
  }
}
