import { every, type Timer } from '../base/clock.ts';
import type { StorageConfig } from './config.ts';
import type { LogContext, Surroundings } from './context.ts';
import { Share } from './share.ts';
import { Store } from './store.ts';
import { Stream, type StreamPolicy } from './stream.ts';

/** How the quota is divided, so that no kind of data can evict another. The rest is for the stores. */
const FRACTIONS = { journal: 0.65, streams: 0.15, sessions: 0.1, 'set-aside': 0.02 };
const STORE_FRACTION = 0.02;
/** A store is held in memory, so a large card must not let it grow without limit. */
const MAX_STORE_BYTES = 64 * 2 ** 20;
const MIN_STORE_BYTES = 256 * 1024;
const HISTORY_CHECK_MS = 3600_000;

export type ShareName = keyof typeof FRACTIONS;

/** All the logs of one data folder: their quota, and the sync that acknowledgements wait for. */
export class Storage {
  readonly context: LogContext;
  quotaBytes = 0;
  private readonly shares = new Map<ShareName, Share>();
  private readonly stores = new Set<Store<unknown>>();
  private readonly historyTimer: Timer;

  constructor(surroundings: Surroundings, config: StorageConfig, quotaBytes: number) {
    this.context = {
      ...surroundings,
      policy: { syncIntervalMs: 0, historyMs: 0 },
      totals: { appends: 0, bytesWritten: 0, syncs: 0, damagedBytes: 0 },
      unsynced: new Set(),
    };
    this.configure(config, quotaBytes);
    this.historyTimer = every(surroundings.clock, HISTORY_CHECK_MS, () => this.shares.forEach((share) => share.tidy()));
  }

  /** Rises whenever anything is stored. If it rose while a message was published, its acknowledgement must wait. */
  get appends(): number {
    return this.context.totals.appends;
  }

  get usedBytes(): number {
    const sizes = [...this.shares.values()].map((share) => share.usedBytes);
    return [...sizes, ...[...this.stores].map(({ log }) => log.sizeBytes)].reduce((sum, size) => sum + size, 0);
  }

  configure(config: StorageConfig, quotaBytes: number): void {
    this.quotaBytes = quotaBytes;
    Object.assign(this.context.policy, { syncIntervalMs: config.sync_interval, historyMs: config.history });
    for (const name of this.shares.keys()) this.share(name).tidy();
  }

  /** `folder` is a path in the data folder, so it must never be a user's text unchecked. */
  async openStream(folder: string, shareName: ShareName, policy: StreamPolicy): Promise<Stream> {
    const share = this.share(shareName);
    const stream = await Stream.open(this.context, folder, share, policy);
    share.streams.add(stream);
    share.tidy();
    return stream;
  }

  /** Closes a stream and deletes all that it holds. */
  async removeStream(stream: Stream): Promise<void> {
    const share = [...this.shares.values()].find(({ streams }) => streams.has(stream));
    share?.streams.delete(stream);
    await share?.settle();
    await stream.close();
    await this.context.disk.remove(stream.log.folder);
    share?.tidy();
  }

  async openStore<Value>(folder: string): Promise<Store<Value>> {
    const maxBytes = (): number =>
      Math.max(MIN_STORE_BYTES, Math.min(MAX_STORE_BYTES, this.quotaBytes * STORE_FRACTION));
    const store = await Store.open<Value>(this.context, folder, maxBytes);
    this.stores.add(store);
    return store;
  }

  /** Starts a sync at once, and calls `done` with whether all that has been stored so far is now safe. */
  whenSynced(done: (stored: boolean) => void): void {
    let waiting = this.context.unsynced.size + 1;
    let allStored = true;
    const onSynced = (stored: boolean): void => {
      allStored &&= stored;
      if (--waiting === 0) done(allStored);
    };
    for (const log of Array.from(this.context.unsynced)) log.sync(onSynced);
    onSynced(true);
  }

  /** Whether sources should stop reading for a moment, to let a working disk catch up. */
  isCongested(): boolean {
    if (this.context.unsynced.size === 0) return false;
    for (const log of this.context.unsynced) if (log.isCongested()) return true;
    return false;
  }

  /** Calls `resume` once it is no longer congested: the disk has caught up, failed or stalled. */
  whenRelieved(resume: () => void): void {
    this.context.clock.after(1, () => (this.isCongested() ? this.whenRelieved(resume) : resume()));
  }

  async close(): Promise<void> {
    this.historyTimer.cancel();
    const shares = [...this.shares.values()];
    const streams = shares.flatMap((share) => [...share.streams]);
    for (const share of shares) share.streams.clear();
    await Promise.all(shares.map((share) => share.settle()));
    await Promise.all([...streams, ...this.stores].map((log) => log.close()));
  }

  private share(name: ShareName): Share {
    const share = this.shares.get(name) ?? new Share(this.context);
    share.maxBytes = Math.floor(this.quotaBytes * FRACTIONS[name]);
    this.shares.set(name, share);
    return share;
  }
}
