import { describeError } from '../base/errors.ts';
import { TableMemory } from '../base/memory.ts';
import type { LogContext } from './context.ts';
import { Log } from './log.ts';
import { Reader } from './reader.ts';
import { recordKind, recordLength, STATE } from './record.ts';
import { appendState, cbor, readState } from './state-record.ts';

const SEGMENT_BYTES = 256 * 1024;

/** Roughly what V8 takes for an entry beside its text: two strings' headers, the map's slot and an index's. */
const ENTRY_OVERHEAD_BYTES = 100;
/** An entry is the position (u48) and the length (u32) of its record, and then the value as CBOR. */
const VALUE_AT = 10;

/** A record is `[key, value]`, or `[key]` for a deletion. */
type Change<Value> = [key: string, value?: Value];

/**
 * A table that survives a restart: all of it in memory, each change a CBOR record in a log. A change is safe once
 * `Storage.whenSynced` says so. When most of the log is outdated, the live entries of its oldest segment are appended
 * again and that segment removed, so compaction never needs much memory or time at once.
 */
export class Store<Value> {
  liveBytes = 0;
  /** In the order of their records. Each entry is a Latin-1 string, a fifth the size of an object that holds Buffers. */
  private readonly table = new Map<string, string>();
  private readonly memory: TableMemory;
  private memoryBytesAtOpen = 0;
  private compacting: Promise<void> | undefined;
  private closed = false;

  private constructor(
    readonly log: Log,
    private readonly maxBytes: () => number,
    private readonly fields: readonly string[] | undefined,
  ) {
    this.memory = new TableMemory(log.context.memory);
  }

  /** `Value` is what this folder has always been given: plain objects, arrays, numbers, strings and Buffers. */
  static async open<Value>(
    context: LogContext,
    folder: string,
    maxBytes: () => number,
    fields?: readonly string[],
  ): Promise<Store<Value>> {
    const store = new Store<Value>(await Log.open(context, folder, 'all'), maxBytes, fields);
    const reader = new Reader(store.log, store.log.start);
    await reader.scan((page, at) => {
      const length = recordLength(page, at);
      if (recordKind(page, at) !== STATE) return;
      store.apply(readState(page, at) as Change<Value>, reader.position - length, length);
    });
    store.memoryBytesAtOpen = store.memory.bytes;
    return store;
  }

  get size(): number {
    return this.table.size;
  }

  /** A copy of the value. */
  get(key: string): Value | undefined {
    const entry = this.table.get(key);
    return entry === undefined ? undefined : this.unpack(entry);
  }

  keys(): IterableIterator<string> {
    return this.table.keys();
  }

  *entries(): IterableIterator<[string, Value]> {
    for (const [key, entry] of this.table) yield [key, this.unpack(entry)];
  }

  /** Whether `set` would take this key now. A full store still takes changes to the keys that it has. */
  hasRoomFor(key: string): boolean {
    if (this.log.isTailFull()) return false;
    if (!this.table.has(key)) return this.liveBytes < this.maxBytes() && !this.memory.isFull();
    return this.liveBytes < 2 * this.maxBytes() && this.memory.mayGrow(this.memoryBytesAtOpen);
  }

  /** Returns false, and changes nothing, if there is no room. */
  set(key: string, value: Value): boolean {
    if (!this.hasRoomFor(key)) return false;
    this.write([key, value]);
    return true;
  }

  /** As `set`, for state that must be recorded even in a full store. The caller must bound it. Only a failed disk refuses. */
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
      .catch((error) => log.context.logger.error(`storage: cannot compact ${log.folder}: ${describeError(error)}`))
      .then(() => {
        this.compacting = undefined;
      });
  }

  private apply(change: Change<Value>, position: number, length: number): void {
    const [key] = change;
    const old = this.table.get(key);
    if (old !== undefined) this.count(key, old, -1);
    this.table.delete(key);
    if (change.length === 1) return;
    const entry = this.pack(change[1] as Value, position, length);
    this.table.set(key, entry);
    this.count(key, entry, 1);
  }

  private count(key: string, entry: string, sign: 1 | -1): void {
    this.memory.add(sign * (ENTRY_OVERHEAD_BYTES + key.length + entry.length));
    this.liveBytes += sign * readNumber(entry, 6, VALUE_AT);
  }

  private pack(value: Value, position: number, length: number): string {
    const body = cbor.encode(this.fields?.map((field) => (value as Record<string, unknown>)[field]) ?? value);
    const entry = Buffer.allocUnsafe(VALUE_AT + body.length);
    entry.writeUInt32BE(length, entry.writeUIntBE(position, 0, 6));
    entry.set(body, VALUE_AT);
    return entry.toString('latin1');
  }

  private unpack(entry: string): Value {
    const decoded: unknown = cbor.decode(Buffer.from(entry, 'latin1').subarray(VALUE_AT));
    if (this.fields === undefined) return decoded as Value;
    const value: Record<string, unknown> = {};
    for (let i = 0; i < this.fields.length; i++) value[this.fields[i]] = (decoded as unknown[])[i];
    return value as Value;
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
      for (const [key, entry] of this.table) {
        if (readNumber(entry, 0, 6) >= end) break;
        this.write([key, this.unpack(entry)]);
      }
      if (!(await log.synced())) return;
      await log.removeOldest();
    }
  }
}

/** The big-endian number in `entry[start..end)`. */
function readNumber(entry: string, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) value = value * 256 + entry.charCodeAt(at);
  return value;
}
