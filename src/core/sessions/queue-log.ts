import type { Clock } from '../../base/clock.ts';
import { Message } from '../../base/message.ts';
import type { MessageReader } from '../../log/message-reader.ts';
import type { Storage } from '../../log/storage.ts';
import type { Stream } from '../../log/stream.ts';
import type { Receipt } from '../link.ts';
import { type Address, AddressWriter, AWAITS_SYNC, COPY, hasFlag } from './addresses.ts';

const RETRY_MS = 1000;
/** Each reader of the disk holds a buffer, so only this many keep theirs between reads. */
const MAX_LOADED_READERS = 32;

/** The offsets that the last compaction wrote its copies between. */
export interface Moved {
  start: number;
  end: number;
}

/** Something that reads the log at its own pace. */
export interface Follower {
  /** It may be able to go on. */
  wake(): void;
  /** It must let go of its reader's memory. */
  rest(): void;
}

/** The one log that holds every stored session's queue: a message is written once, with the addresses that it is for. */
export class QueueLog {
  /** Every record before this offset is safe, and so is all that any other log took before it. */
  syncedEnd: number;
  private readonly record = new Message();
  private readonly addresses = new AddressWriter();
  private readonly awaitingSync = new Set<Follower>();
  private isSyncing = false;
  /** In the order of their last read. */
  private readonly loaded = new Set<Follower>();
  private lastLoad: Promise<void> = Promise.resolve();

  constructor(
    private readonly clock: Clock,
    private readonly storage: Storage,
    readonly stream: Stream,
    public moved: Moved,
  ) {
    this.syncedEnd = stream.nextOffset;
  }

  /** Returns the record, valid until the next call. With no address, it holds the receipt alone. */
  append(message: Message, flags: number, addresses: readonly Address[], receipt?: Receipt): Message {
    const { record } = this;
    record.assign(message);
    if (addresses.length === 0) record.end = record.start;
    record.annotations = this.addresses.write(flags, addresses, receipt);
    // The stream would do for itself what these ask, and `AWAITS_SYNC` and the receipt do it for the sessions.
    record.exactlyOnce = false;
    record.repeatScope = '';
    this.stream.append(record);
    return record;
  }

  /** Compaction's copies stand for all that came before their end. Any other copy is from one that did not finish. */
  counts({ offset, annotations }: Message): boolean {
    return offset >= this.moved.start && hasFlag(annotations, COPY) === offset < this.moved.end;
  }

  /** Whether the record may be sent now. If not, a sync starts, and `follower` is woken after it. */
  isVisible({ offset, annotations }: Message, follower: Follower): boolean {
    if (offset < this.syncedEnd || !hasFlag(annotations, AWAITS_SYNC)) return true;
    this.awaitingSync.add(follower);
    if (!this.isSyncing) this.clock.soon(() => this.syncForFollowers());
    this.isSyncing = true;
    return false;
  }

  /** As `Storage.whenSynced`. */
  sync(done: (stored: boolean) => void): void {
    const end = this.stream.nextOffset;
    this.storage.whenSynced((stored) => {
      if (stored) this.syncedEnd = Math.max(this.syncedEnd, end);
      done(stored);
    });
  }

  synced(): Promise<boolean> {
    return new Promise((resolve) => this.sync(resolve));
  }

  /** Reads ahead for one follower at a time, so that a thousand clients that return together take bounded memory. */
  load(follower: Follower, reader: MessageReader, done: () => void): void {
    this.lastLoad = this.lastLoad.then(async () => {
      await reader.records.load();
      this.loaded.delete(follower);
      this.loaded.add(follower);
      done();
      if (this.loaded.size <= MAX_LOADED_READERS) return;
      const [oldest] = this.loaded;
      this.loaded.delete(oldest);
      oldest.rest();
    });
  }

  private syncForFollowers(): void {
    this.sync((stored) => {
      if (!stored) return void this.clock.after(RETRY_MS, () => this.syncForFollowers());
      const followers = [...this.awaitingSync];
      this.awaitingSync.clear();
      this.isSyncing = false;
      for (const follower of followers) follower.wake();
    });
  }
}
