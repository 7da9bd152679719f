import { describeError } from '../base/errors.ts';
import type { Log } from './log.ts';
import { HEADER_BYTES, isIntact, isPlausible, Page, recordLength } from './record.ts';
import { searchSegments, type Segment } from './segments.ts';
import type { Block } from './tail.ts';

const WINDOW_BYTES = 256 * 1024;
const NO_PAGE = new Page(0);
const RETRY_MS = 200;
/** After this many failed reads in a row, one sector's worth is taken for damage, so that a bad spot wedges nothing. */
const READ_ATTEMPTS = 10;
const SECTOR_BYTES = 4096;

/** Walks a log's intact records: from the tail where they are in memory, else through a window on the disk. */
export class Reader {
  /** The record that `next` found. Valid until the next call, and never across an `await`. */
  page: Page = NO_PAGE;
  at = 0;
  /** How much this reader has skipped as damaged. */
  damagedBytes = 0;

  private block: Block | undefined;
  private window: Page = NO_PAGE;
  private windowSegment: Segment | undefined;
  private windowStart = 0;
  private windowEnd = 0;
  private neededBytes = 0;
  private damageStart = -1;
  private failures = 0;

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
    const segment = segments.at(searchSegments(segments, ({ start, size }) => start + size > this.position));
    if (segment === undefined || segment.start > this.position) this.endDamage();
    this.position = Math.max(this.position, Math.min(segment?.start ?? Infinity, tail.start));
    if (segment === undefined || this.position >= tail.start) return;

    const start = this.position;
    const length = Math.min(Math.max(WINDOW_BYTES, this.neededBytes), segment.start + segment.size - start);
    if (this.window.bytes.length < length) this.window = new Page(length);
    const into = this.window.bytes.subarray(0, length);
    this.windowEnd = this.neededBytes = 0;
    try {
      const file = await context.disk.open(segment.path);
      into.fill(0, await file.read(into, start - segment.start).finally(() => file.close()));
      this.failures = 0;
    } catch (error) {
      if (!segments.includes(segment)) return;
      context.logger.error(`storage: cannot read ${segment.path}: ${describeError(error)}`);
      if (++this.failures % READ_ATTEMPTS === 0) {
        this.windowSegment = segment;
        this.skipDamage(Math.min(length, SECTOR_BYTES));
      }
      return new Promise((resolve) => context.clock.after(RETRY_MS, resolve));
    }
    this.windowSegment = segment;
    this.windowStart = start;
    this.windowEnd = start + length;
  }

  /** Calls `visit` at each record before position `end`, until it returns false. */
  async scan(visit: (page: Page, at: number) => boolean | void, end: number = this.log.tail.end): Promise<void> {
    while (this.position < end) {
      if (!this.next()) await this.load();
      else if (this.position > end || visit(this.page, this.at) === false) break;
    }
    this.endDamage();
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
          return true;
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
    const count = this.position - damageStart;
    this.log.context.totals.damagedBytes += count;
    this.log.context.logger.warn(
      `storage: skipped ${count} damaged bytes at byte ${damageStart - segment.start} of ${segment.path}`,
      'storage damage',
    );
  }

  private leaveDisk(): void {
    this.endDamage();
    this.window = NO_PAGE;
    this.windowEnd = 0;
  }
}
