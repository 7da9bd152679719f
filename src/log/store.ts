import { describeError } from '../base/errors.ts';
import type { LogContext } from './context.ts';
import { Log } from './log.ts';
import { Reader } from './reader.ts';
import { recordKind, recordLength, STATE } from './record.ts';
import { appendState, readState } from './state-record.ts';

const SEGMENT_BYTES = 256 * 1024;

/** A record is `[key, value]`, or `[key]` for a deletion. */
type Change<Value> = [key: string, value?: Value];

/**
 * A table that survives a restart: all of it in memory, each change a CBOR record in a log. A change is safe once
 * `Storage.whenSynced` says so. When most of the log is outdated, what still holds in its oldest segment is appended
 * again and that segment removed, so compaction never needs much memory or time at once.
 */
export class Store<Value> {
  liveBytes = 0;
  /** In the order of their records. */
  private readonly table = new Map<string, { value: Value; position: number; length: number }>();
  private compacting: Promise<void> | undefined;
  private closed = false;

  private constructor(
    readonly log: Log,
    private readonly maxBytes: () => number,
  ) {}

  /** `Value` is what this folder has always been given: plain objects, arrays, numbers, strings and Buffers. */
  static async open<Value>(context: LogContext, folder: string, maxBytes: () => number): Promise<Store<Value>> {
    const store = new Store<Value>(await Log.open(context, folder, 'all'), maxBytes);
    const reader = new Reader(store.log, store.log.start);
    await reader.scan((page, at) => {
      const length = recordLength(page, at);
      if (recordKind(page, at) !== STATE) return;
      store.apply(readState(page, at) as Change<Value>, reader.position - length, length);
    });
    return store;
  }

  get size(): number {
    return this.table.size;
  }

  get(key: string): Value | undefined {
    return this.table.get(key)?.value;
  }

  keys(): IterableIterator<string> {
    return this.table.keys();
  }

  *entries(): IterableIterator<[string, Value]> {
    for (const [key, { value }] of this.table) yield [key, value];
  }

  /** Whether `set` would take this key now. A full store still takes changes to the keys that it has. */
  hasRoomFor(key: string): boolean {
    return !this.log.isTailFull() && this.liveBytes < this.maxBytes() * (this.table.has(key) ? 2 : 1);
  }

  /** Returns false, and changes nothing, if there is no room. The store keeps `value`, which must own its bytes. */
  set(key: string, value: Value): boolean {
    if (!this.hasRoomFor(key)) return false;
    this.write([key, value]);
    return true;
  }

  /** As `set`, for state that must be recorded even in a full store. Its user bounds it. Only a failed disk refuses. */
  update(key: string, value: Value): boolean {
    if (this.log.isTailFull()) return false;
    this.write([key, value]);
    return true;
  }

  delete(key: string): void {
    if (this.table.has(key)) this.write([key]);
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.compacting;
    await this.log.close();
  }

  private write(change: Change<Value>): void {
    const { log } = this;
    if (log.segmentBytes >= SEGMENT_BYTES) log.startSegment();
    const position = log.tail.end;
    this.apply(change, position, appendState(log, change, 0));
    if (this.compacting !== undefined || !this.isWasteful()) return;
    this.compacting = Promise.resolve()
      .then(() => this.compact())
      .catch((error: unknown) =>
        log.context.logger.error(`storage: cannot compact ${log.folder}: ${describeError(error)}`),
      )
      .then(() => (this.compacting = undefined));
  }

  private apply(change: Change<Value>, position: number, length: number): void {
    const [key] = change;
    this.liveBytes -= this.table.get(key)?.length ?? 0;
    this.table.delete(key);
    if (change.length === 1) return;
    this.table.set(key, { value: change[1] as Value, position, length });
    this.liveBytes += length;
  }

  private isWasteful(): boolean {
    const { segments, sizeBytes, writer } = this.log;
    const wasteBytes = sizeBytes - this.liveBytes + segments.length * 4096;
    return segments.length > 1 && writer.failure === undefined && wasteBytes > this.liveBytes + 2 * SEGMENT_BYTES;
  }

  private async compact(): Promise<void> {
    const { log } = this;
    while (!this.closed && this.isWasteful()) {
      const end = log.segments[1].start;
      for (const [key, { value, position }] of this.table) {
        if (position >= end) break;
        this.write([key, value]);
      }
      if (!(await new Promise((resolve) => log.sync(resolve)))) return;
      await log.removeOldest();
    }
  }
}
