import type { Timer } from '../base/clock.ts';
import type { Disk } from '../base/disk.ts';
import { describeError } from '../base/errors.ts';
import { CONGESTED_BYTES, type Syncable } from './backpressure.ts';
import type { LogContext } from './context.ts';
import { seal } from './record.ts';
import { type Segment, segmentsIn } from './segments.ts';
import { type Block, Tail } from './tail.ts';
import { Writer, type WriterTarget } from './writer.ts';

/** Records gather this long before they are written: well inside the promised 100 ms. */
const WRITE_DELAY_MS = 60;
/** The longest that anything stays unsynced. */
const SYNC_DELAY_MS = 30_000;
/** As the unsynced bytes grow past these, a write starts, and then a sync. `Backpressure` does the rest. */
const EAGER_WRITE_BYTES = 256 * 1024;
const EAGER_SYNC_BYTES = 2 * 2 ** 20;
/** What is kept in memory for a disk that has failed or stalled. */
const MAX_TAIL_BYTES = 8 * 2 ** 20;
/** A disk that finishes nothing for this long has stalled. A healthy SD card can take seconds over one sync. */
const STALL_MS = 10_000;

/** Makes reads of these segments return what is really on the disk, because their records now count as synced. A crashed
 * process may have left the last segment in the page cache only, and no sync writes pages that a failed sync left there.
 */
async function syncExisting(disk: Disk, segments: readonly Segment[]): Promise<void> {
  for (const segment of segments) {
    try {
      const file = await disk.open(segment.path);
      if (segment === segments.at(-1)) await file.sync().catch(() => {});
      file.evict();
      await file.close();
    } catch {
      // The gateway must always start. Reading or writing will report what is wrong with the disk.
    }
  }
}

function unlistedError(error: unknown): Error {
  return new Error(
    `it cannot be listed: ${describeError(error)}. Check the disk and the folder, or move the folder away`,
  );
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
    readonly existingSynced: Promise<unknown>,
    public isUnlisted: boolean,
  ) {
    const last = segments.at(-1);
    this.salt = last?.salt ?? Math.floor(context.random() * 2 ** 32);
    this.tail = new Tail(last === undefined ? 0 : last.start + last.size, context.blocks);
    context.blocks.openLogs++;
    this.writer = new Writer(this);
    this.segmentStart = this.tail.end;
    this.eagerSyncAt = this.tail.end + EAGER_SYNC_BYTES;
  }

  /** New records go to a new segment: the last one's end may be torn. `replayed` is the segments that recovery reads. */
  static async open(context: LogContext, folder: string, replayed: 'last' | 'all'): Promise<Log> {
    const entries = await context.disk.list(folder).catch(unlistedError);
    const segments = entries instanceof Error ? [] : segmentsIn(folder, entries);
    const toReplay = segments.slice(replayed === 'last' ? -1 : 0);
    const { done } = await context.openings.run(folder, () => syncExisting(context.disk, toReplay));
    const log = new Log(context, folder, segments, done, entries instanceof Error);
    if (entries instanceof Error) {
      context.unsynced.add(log);
      log.writer.fail(entries);
    }
    return log;
  }

  /** Rejects if the folder may hold segments that `open` could not see: new ones would use their offsets again. */
  async checkListed(): Promise<void> {
    if (!this.isUnlisted) return;
    const entries = await this.context.disk.list(this.folder).catch(unlistedError);
    if (entries instanceof Error) throw entries;
    if (entries.length > 0) throw new Error('it could not be listed at the start. Restart Ferrule to read it');
    this.isUnlisted = false;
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

  /** Whether the disk has failed or stalled for so long that the owner must refuse records, or `abandonOldest`. */
  isTailFull(): boolean {
    return this.tail.end - Math.max(this.writer.synced, this.tail.start) > MAX_TAIL_BYTES && !this.isWorking();
  }

  backlogBytes(): number {
    return this.isWorking() ? this.tail.end - this.writer.synced : 0;
  }

  /** Whether a job that can wait should wait for this log's sync. */
  isCongested(): boolean {
    return this.tail.end - this.writer.synced >= CONGESTED_BYTES && this.isWorking();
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
    // A new block is the time to look at the sum of all the logs.
    if (block.length === length || this.tail.end - this.writer.synced >= CONGESTED_BYTES) {
      this.context.backpressure.mayBeCongested = true;
    }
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

  hurry(): void {
    if (!this.writer.isSyncWanted) this.sync();
  }

  synced(): Promise<boolean> {
    return new Promise((resolve) => this.sync(resolve));
  }

  /** Makes room in a full tail by giving up records that the disk never took. Returns them. */
  abandonOldest(): Block | undefined {
    if (this.writer.failure === undefined) this.writer.fail(new Error('the disk has stopped answering'));
    this.hasGaps = true;
    this.context.totals.losses++;
    return this.tail.abandonOldest();
  }

  /** Removes the oldest segment, which must not be the one being written. */
  async removeOldest(): Promise<void> {
    await this.context.disk.remove(this.segments[0].path);
    this.segments.shift();
  }

  onSynced(): void {
    this.tail.trim(this.writer.synced);
    if (this.writer.synced === this.tail.end) this.stopTimers();
    this.afterSync();
    this.context.backpressure.onSynced();
  }

  async close(): Promise<void> {
    await this.writer.close();
    this.context.blocks.openLogs--;
    this.stopTimers();
  }

  private isWorking(): boolean {
    const { writer } = this;
    return (
      writer.failure === undefined && (writer.isIdle || this.context.clock.monotonicMs() - writer.progressMs < STALL_MS)
    );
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

  private stopTimers(): void {
    this.context.unsynced.delete(this);
    this.writeTimer?.cancel();
    this.syncTimer?.cancel();
    this.writeTimer = this.syncTimer = undefined;
  }
}
