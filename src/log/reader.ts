import { sleep } from '../base/clock.ts';
import { describeError } from '../base/errors.ts';
import type { Log } from './log.ts';
import {
  HEADER_BYTES,
  isIntact,
  isPlausible,
  MESSAGE,
  Page,
  recordKind,
  recordLength,
  recordOffset,
  STATE,
} from './record.ts';
import { searchSegments, type Segment } from './segments.ts';
import type { Block } from './tail.ts';

export const READ_AHEAD_BYTES = 256 * 1024;
const NO_PAGE = new Page(0);
const RETRY_MS = 200;
/** After this many failed reads in a row, one sector's worth is taken for damage, so a bad sector blocks no reader. */
const READ_ATTEMPTS = 10;
/** The gateway cannot start until recovery is done, so recovery gives up sooner, and skips twice as far each time. */
const RECOVERY_ATTEMPTS = 3;
const SECTOR_BYTES = 4096;

/**
 * Walks a log's intact records: from the tail where they are in memory, else through a window on the disk. Only recovery
 * needs the state records, so outside `scan` a large one may be left out.
 */
export class Reader {
  /** The record that `next` found. Valid until the next call, and never across an `await`. */
  page: Page = NO_PAGE;
  at = 0;
  /** How much this reader has skipped as damaged. */
  damagedBytes = 0;
  /** How much `load` reads, unless the record is larger. Lower it before a jump to one record. */
  readAheadBytes = READ_AHEAD_BYTES;

  private block: Block | undefined;
  private window: Page = NO_PAGE;
  private windowSegment: Segment | undefined;
  private windowStart = 0;
  private windowEnd = 0;
  private neededBytes = 0;
  private damageStart = -1;
  private failures = 0;
  /** Before this position a read has failed, so `load` reads one sector at a time to find the bad one. */
  private bySectorUntil = 0;
  private isRecovering = false;
  /** The first offset of the segment after the window's. Records from this offset on were written again there. */
  private supersededFrom = Infinity;

  /** `position` is that of the next record. */
  constructor(
    private readonly log: Log,
    public position: number,
  ) {}

  isAtEnd(): boolean {
    return this.position >= this.log.tail.end;
  }

  /** Moves to the next record. False at the end of the log, or when `load` must be called first. */
  next(): boolean {
    let { block } = this;
    if (block === undefined || this.position < block.start || this.position >= block.start + block.length) {
      if (this.position < this.log.tail.start) return this.nextInWindow();
      if (this.window !== NO_PAGE) this.leaveDisk();
      block = this.block = this.log.tail.blockAt(this.position);
      if (block === undefined) return false;
    }
    this.page = block;
    this.at = this.position - block.start;
    this.position += recordLength(block, this.at);
    return true;
  }

  /** Reads ahead from the disk. It never rejects: after a failure it waits a little, and `next` is false again. */
  async load(): Promise<void> {
    const { segments, tail, context } = this.log;
    const index = searchSegments(segments, ({ start, size }) => start + size > this.position);
    const segment = segments.at(index);
    const supersededFrom = segments.at(index + 1)?.firstOffset ?? Infinity;
    if (segment === undefined || segment.start > this.position) this.endDamage();
    this.position = Math.max(this.position, Math.min(segment?.start ?? Infinity, tail.start));
    if (segment === undefined || this.position >= tail.start) return;
    if (this.isAtLargeState(segment) && (await this.passState(segment, supersededFrom))) return;

    const start = this.position;
    const inSector = SECTOR_BYTES - ((start - segment.start) % SECTOR_BYTES);
    const inSegment = segment.start + segment.size - start;
    const wanted = Math.max(
      start < this.bySectorUntil ? inSector : this.readAheadBytes,
      HEADER_BYTES,
      this.neededBytes,
    );
    const length = Math.min(wanted, inSegment);
    if (this.window.bytes.length < length) this.window = new Page(length);
    const into = this.window.bytes.subarray(0, length);
    this.windowEnd = 0;
    try {
      await this.read(segment, start, into);
      this.failures = this.neededBytes = 0;
    } catch (error) {
      if (!segments.includes(segment)) return;
      context.logger.error(`storage: cannot read ${segment.path}: ${describeError(error)}`);
      this.bySectorUntil = Math.max(this.bySectorUntil, start + length);
      const skipBytes = Math.min(inSegment, this.bytesToSkip(inSector));
      if (skipBytes === 0) return sleep(context.clock, RETRY_MS);
      if (this.windowSegment !== segment) this.endDamage();
      this.windowSegment = segment;
      this.neededBytes = 0;
      return this.skipDamage(skipBytes);
    }
    this.supersededFrom = supersededFrom;
    this.windowSegment = segment;
    this.windowStart = start;
    this.windowEnd = start + length;
  }

  /** For recovery. Calls `visit` at each record before position `end`, until it returns false. */
  async scan(visit: (page: Page, at: number) => boolean | void, end: number = this.log.tail.end): Promise<void> {
    this.isRecovering = true;
    while (this.position < end) {
      if (!this.next()) await this.load();
      else if (this.position > end || visit(this.page, this.at) === false) break;
    }
    this.endDamage();
  }

  private async read(segment: Segment, position: number, into: Buffer): Promise<void> {
    const file = await this.log.context.disk.open(segment.path);
    into.fill(0, await file.read(into, position - segment.start).finally(() => file.close()));
  }

  /** Amid damage, what looks like a header may be part of a payload. */
  private isAtLargeState(segment: Segment): boolean {
    const { window, position } = this;
    const at = position - this.windowStart;
    if (this.isRecovering || this.damageStart >= 0 || this.windowSegment !== segment) return false;
    if (at < 0 || position + HEADER_BYTES > this.windowEnd || recordKind(window, at) !== STATE) return false;
    return (
      recordLength(window, at) > READ_AHEAD_BYTES && isPlausible(window, at, segment.start + segment.size - position)
    );
  }

  /**
   * Moves past a state record without reading it, or each of many readers would need a window of megabytes. Its length is
   * then unchecked. But if what follows has the same offset, no message lies between. Returns false if that is not so.
   */
  private async passState(segment: Segment, nextSegmentOffset: number): Promise<boolean> {
    const at = this.position - this.windowStart;
    const [end, offset] = [this.position + recordLength(this.window, at), recordOffset(this.window, at)];
    const next = new Page(HEADER_BYTES);
    const isLast = end === segment.start + segment.size;
    if (!isLast) await this.read(segment, end, next.bytes).catch(() => next.bytes.fill(0));
    const isSafe = isLast
      ? nextSegmentOffset === offset
      : isPlausible(next, 0, Infinity) && recordOffset(next, 0) === offset;
    if (!isSafe) return false;
    this.position = end;
    this.neededBytes = 0;
    return true;
  }

  /** After a failed read. While writes fail too, the fault is the whole disk's, and what is on it may yet be read. */
  private bytesToSkip(inSector: number): number {
    const failures = ++this.failures;
    if (!this.isRecovering) return failures % READ_ATTEMPTS === 0 && this.log.failure === undefined ? inSector : 0;
    return failures < RECOVERY_ATTEMPTS
      ? 0
      : inSector + SECTOR_BYTES * Math.floor(2 ** (failures - RECOVERY_ATTEMPTS - 3));
  }

  private nextInWindow(): boolean {
    const { window, windowSegment: segment } = this;
    if (segment === undefined || this.position < this.windowStart) return false;
    while (this.position < this.windowEnd) {
      const at = this.position - this.windowStart;
      const inSegment = segment.start + segment.size - this.position;
      const inWindow = this.windowEnd - this.position;
      if (inSegment >= HEADER_BYTES && inWindow < HEADER_BYTES) return false;
      if (inSegment >= HEADER_BYTES && isPlausible(window, at, inSegment)) {
        this.neededBytes = recordLength(window, at);
        if (this.neededBytes > inWindow) return false;
        if (isIntact(window, at, segment.salt)) {
          this.endDamage();
          this.page = window;
          this.at = at;
          this.position += this.neededBytes;
          // A state record has the offset of the message after it.
          if (recordOffset(window, at) - (recordKind(window, at) === MESSAGE ? 0 : 1) < this.supersededFrom)
            return true;
          continue;
        }
      }
      this.skipDamage(1);
      if (inSegment <= 1) this.endDamage();
    }
    return false;
  }

  private skipDamage(count: number): void {
    if (this.damageStart < 0) this.damageStart = this.position;
    this.position += count;
    this.damagedBytes += count;
  }

  private endDamage(): void {
    const { damageStart, windowSegment: segment } = this;
    this.damageStart = -1;
    if (damageStart < 0 || segment === undefined) return;
    const end = Math.min(this.position, segment.start + segment.size);
    this.log.context.damage.report(segment.path, damageStart - segment.start, end - damageStart);
  }

  private leaveDisk(): void {
    this.endDamage();
    this.window = NO_PAGE;
    this.windowEnd = 0;
  }
}
