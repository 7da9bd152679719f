import type { Timer } from '../base/clock.ts';
import type { DiskFile } from '../base/disk.ts';
import { describeError, errorCode } from '../base/errors.ts';
import { Queue } from '../base/queue.ts';
import type { LogContext } from './context.ts';
import { recordOffset, recordWallMs } from './record.ts';
import { formatToWrite, newSegment, type Segment } from './segments.ts';
import type { Block, Tail } from './tail.ts';

const RETRY_MS = 1000;

export interface WriterTarget {
  readonly context: LogContext;
  readonly folder: string;
  readonly salt: number;
  readonly tail: Tail;
  readonly segments: Segment[];
  /** Resolves once the segments from before this process are synced. New records may refer to the records in them. */
  readonly existingSynced: Promise<unknown>;
  checkListed(): Promise<void>;
  onSynced(): void;
}

function withoutFirstBytes(pieces: Uint8Array[], count: number): Uint8Array[] {
  while (pieces.length > 0 && count >= pieces[0].length) count -= pieces.splice(0, 1)[0].length;
  if (count > 0) pieces[0] = pieces[0].subarray(count);
  return pieces;
}

/**
 * Drains a log's tail to its segments, one write at a time. A sync runs beside the writes, so that a slow disk does not
 * keep new records from the operating system.
 *
 * After any failure the file is given up, since a failed sync may have thrown its pages away while reporting them clean.
 * All that was not synced is written again to a new segment; its name tells readers which records it supersedes.
 */
export class Writer {
  /** Positions, always between records: `synced <= written <= tail.end`. */
  written: number;
  synced: number;
  /** Set from a failure until a sync succeeds. */
  failure: Error | undefined;
  /** When the write or sync that has been under way longest began. */
  progressMs = 0;

  private open: { file: DiskFile; segment: Segment } | undefined;
  private nextNumber: number;
  /** The position up to which a write has been asked for. */
  private wanted = 0;
  private readonly waiters = new Queue<{ position: number; done: (stored: boolean) => void }>();
  private writing: Promise<void> | undefined;
  private syncing: Promise<void> | undefined;
  private recovering: Promise<void> | undefined;
  private retry: Timer | undefined;
  private hasSyncFailed = false;
  private closed = false;

  constructor(private readonly log: WriterTarget) {
    this.written = this.synced = log.tail.end;
    this.nextNumber = (log.segments.at(-1)?.number ?? 0) + 1;
  }

  get isIdle(): boolean {
    return this.writing === undefined && this.syncing === undefined;
  }

  get isSyncWanted(): boolean {
    return this.waiters.length > 0;
  }

  /** Starts handing the tail to the operating system. */
  write(): void {
    this.wanted = this.log.tail.end;
    this.writeIfWanted();
  }

  private writeIfWanted(): void {
    if (this.writing === undefined && !this.isBackingOff() && this.written < this.wanted) this.startWrite();
  }

  private startWrite(): void {
    if (this.syncing === undefined) this.progressMs = this.log.context.clock.monotonicMs();
    this.writing = this.writeSome()
      .catch((error: unknown) => this.fail(error))
      .then(() => {
        this.writing = undefined;
        this.syncIfWanted();
        this.writeIfWanted();
      });
  }

  /** Calls `done` once all that is now in the tail is synced, or cannot be. Calls keep their order. */
  sync(done: (stored: boolean) => void): void {
    const position = this.log.tail.end;
    if (position === this.synced) return done(true);
    if (this.failure !== undefined) return done(false);
    this.waiters.push({ position, done });
    // At the end of the batch, so that one sync serves every request in the batch.
    this.log.context.clock.soon(() => {
      this.write();
      this.syncIfWanted();
    });
  }

  fail(error: unknown): void {
    const { context, folder, tail } = this.log;
    if (this.failure === undefined) {
      const advice = 'Live messages still flow, but nothing is acknowledged until it works again.';
      context.logger.error(`storage: cannot write ${folder}: ${describeError(error)}. ${advice}`);
    }
    this.failure = error instanceof Error ? error : new Error(String(error));
    this.recovering ??= this.discardFile().then(() => {
      this.recovering = undefined;
      if (this.closed) return;
      const isFull = errorCode(error) === 'ENOSPC' || errorCode(error) === 'EDQUOT';
      if (isFull) context.onDiskFull(tail.end - Math.max(this.synced, tail.start));
      this.retry ??= context.clock.after(RETRY_MS, () => this.tryAgain());
    });
    while (this.waiters.length > 0) this.waiters.shift()?.done(false);
  }

  /** Makes one last try to sync all. */
  async close(): Promise<void> {
    this.closed = true;
    await this.recovering;
    await new Promise((resolve) => (this.failure === undefined ? this.sync(resolve) : this.tryAgain(resolve)));
    await this.recovering;
    await this.closeFile();
  }

  private isBackingOff(): boolean {
    return this.recovering !== undefined || this.retry !== undefined;
  }

  private tryAgain(done: (stored: boolean) => void = () => {}): void {
    const { tail } = this.log;
    this.retry?.cancel();
    this.retry = undefined;
    this.written = this.synced = Math.max(this.synced, tail.start);
    if (this.synced === tail.end) {
      this.failure = undefined;
      return done(true);
    }
    this.waiters.push({ position: tail.end, done });
    this.write();
  }

  private async writeSome(): Promise<void> {
    const { tail, context } = this.log;
    const first = tail.blockAt(this.written);
    if (first === undefined) throw new Error('the disk is not keeping up');
    const blocks = tail.blocks.slice(tail.blocks.indexOf(first));
    const nextSegment = blocks.findIndex((block, i) => i > 0 && block.opensSegment);
    let pieces: Uint8Array[] = blocks
      .slice(0, nextSegment < 0 ? undefined : nextSegment)
      .map((block) => block.bytes.subarray(Math.max(0, this.written - block.start), block.length));

    const opens = first.opensSegment && first.start === this.written;
    const { file, segment } = this.open === undefined || opens ? await this.startSegment(first) : this.open;
    let size = segment.size;
    while (pieces.length > 0) {
      const count = await file.write(pieces, size);
      if (count === 0) throw Object.assign(new Error('the disk takes no more'), { code: 'ENOSPC' });
      size += count;
      context.totals.bytesWritten += count;
      pieces = withoutFirstBytes(pieces, count);
    }
    segment.size = size;
    this.written = segment.start + size;
    if (this.syncing === undefined) this.progressMs = context.clock.monotonicMs();
  }

  private async startSegment(block: Block): Promise<{ file: DiskFile; segment: Segment }> {
    const { context, folder, salt, segments } = this.log;
    while (this.open !== undefined && this.synced < this.written) {
      await (this.syncing ?? this.startSync(this.open.file));
      if (this.recovering !== undefined) throw this.failure;
    }
    // Records pile up in memory during each step here, and on a busy gateway a step takes a whole turn of the event loop.
    const closed = this.closeFile();
    await this.log.existingSynced;
    await this.log.checkListed();
    const at = this.written - block.start;
    const segment = newSegment(folder, {
      number: this.nextNumber++,
      firstOffset: recordOffset(block, at),
      firstWallMs: recordWallMs(block, at),
      salt,
      start: this.written,
      format: formatToWrite(segments, context.isOnTrial === true),
    });
    const [file] = await Promise.all([context.disk.create(segment.path), closed]);
    this.open = { file, segment };
    segments.push(segment);
    return this.open;
  }

  private syncIfWanted(): void {
    const wanted = this.waiters.at(0)?.position ?? Infinity;
    if (this.open !== undefined && this.syncing === undefined && wanted <= this.written) {
      void this.startSync(this.open.file);
    }
  }

  private startSync(file: DiskFile): Promise<void> {
    const position = this.written;
    this.syncing = file.sync().then(
      () => {
        this.syncing = undefined;
        this.onSynced(position);
      },
      (error: unknown) => {
        this.syncing = undefined;
        this.hasSyncFailed = true;
        this.fail(error);
      },
    );
    return this.syncing;
  }

  private onSynced(position: number): void {
    const { context, folder } = this.log;
    context.totals.syncs++;
    this.synced = position;
    this.progressMs = context.clock.monotonicMs();
    if (this.failure !== undefined && !this.isBackingOff()) {
      this.failure = undefined;
      context.logger.info(`storage: ${folder} is being written again`);
    }
    this.log.onSynced();
    while ((this.waiters.at(0)?.position ?? Infinity) <= position) this.waiters.shift()?.done(true);
    this.syncIfWanted();
  }

  private async discardFile(): Promise<void> {
    await this.writing;
    await this.syncing;
    const { open, hasSyncFailed } = this;
    this.written = this.synced;
    this.hasSyncFailed = false;
    if (open === undefined) return;
    const { file, segment } = open;
    // What a failed write leaves may yet outlive a crash. What a failed sync leaves can still be read though it may not be
    // on the disk, and the next start would trust it. Either way, a file that cannot be truncated is superseded.
    const keptBytes = hasSyncFailed ? this.synced - segment.start : segment.size;
    segment.size = this.synced - segment.start;
    // This also cuts off the half record that a full disk leaves, which the next start would take for damage.
    await file.truncate(keptBytes).catch(() => {});
    await this.closeFile();
    if (keptBytes > 0) return;
    this.log.segments.pop();
    await this.log.context.disk.remove(segment.path).catch(() => {});
  }

  private async closeFile(): Promise<void> {
    const file = this.open?.file;
    this.open = undefined;
    await file?.close().catch(() => {}); // Whatever was not synced is written again anyway.
  }
}
