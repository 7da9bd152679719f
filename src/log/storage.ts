import { every, type Timer } from '../base/clock.ts';
import { describeError } from '../base/errors.ts';
import { Backpressure, type Syncable } from './backpressure.ts';
import type { StorageConfig } from './config.ts';
import type { LogContext, StorageHost } from './context.ts';
import { Damage } from './damage.ts';
import { Openings } from './openings.ts';
import { QuotaPool } from './quota-pool.ts';
import { Store } from './store.ts';
import { Stream, type StreamPolicy } from './stream.ts';
import { BlockPool } from './tail.ts';

/** How the quota is divided, so that no kind of data can evict another. The rest is for the stores. */
const FRACTIONS = { journal: 0.65, streams: 0.15, sessions: 0.1, first: 0.05, 'set-aside': 0.02 };
const STORE_FRACTION = 0.02;
const MIN_STORE_BYTES = 256 * 1024;
const HISTORY_CHECK_MS = 3600_000;
/** On a full disk, this much more is freed than waits to be written, for the file system's own needs. */
const SPARE_BYTES = 32 * 1024;
/** If dropping messages this often has not let one write through, something else is taking the room. */
const MAX_FRUITLESS_DROPS = 3;

type PoolName = keyof typeof FRACTIONS;

/** All the logs of one data folder: their quota, and the sync that acknowledgements wait for. */
export class Storage {
  readonly context: LogContext;
  readonly backpressure: Backpressure;
  quotaBytes = 0;
  private readonly pools = new Map<PoolName, QuotaPool>();
  private readonly stores = new Set<Store<unknown>>();
  private readonly historyTimer: Timer;

  private makingRoom: Promise<void> | undefined;
  private drops = { count: 0, atSyncs: 0 };

  constructor(host: StorageHost, config: StorageConfig, quotaBytes: number) {
    const totals = { appends: 0, losses: 0, bytesWritten: 0, syncs: 0, damagedBytes: 0 };
    const unsynced = new Set<Syncable>();

    this.backpressure = new Backpressure(host.clock, unsynced);
    this.context = {
      ...host,
      policy: { syncIntervalMs: 0, historyMs: 0 },
      totals,
      unsynced,
      openings: new Openings(host, unsynced),
      blocks: new BlockPool(),
      damage: new Damage(host, totals),
      backpressure: this.backpressure,
      onDiskFull: (bytes) => {
        this.makingRoom ??= this.makeRoom(bytes + SPARE_BYTES).then(() => {
          this.makingRoom = undefined;
        });
      },
    };
    this.configure(config, quotaBytes);
    this.historyTimer = every(host.clock, HISTORY_CHECK_MS, () => this.enforceRetention());
  }

  /** Rises whenever anything is stored. */
  get appends(): number {
    return this.context.totals.appends;
  }

  /** Rises whenever a failed disk makes a log give up records. A later sync does not make those records safe. */
  get losses(): number {
    return this.context.totals.losses;
  }

  get usedBytes(): number {
    const sizes = [...this.pools.values()].map((pool) => pool.usedBytes);
    return [...sizes, ...[...this.stores].map(({ log }) => log.sizeBytes)].reduce((sum, size) => sum + size, 0);
  }

  /** Why something cannot be written, for as long as it cannot. */
  get failure(): string | undefined {
    const log = [...this.context.unsynced].find(({ failure }) => failure !== undefined);
    return log && `cannot write ${log.folder}: ${describeError(log.failure)}`;
  }

  poolBytes(name: PoolName): number {
    return Math.floor(this.quotaBytes * FRACTIONS[name]);
  }

  configure(config: StorageConfig, quotaBytes: number): void {
    this.quotaBytes = quotaBytes;
    Object.assign(this.context.policy, { syncIntervalMs: config.sync_interval, historyMs: config.history });
    this.enforceRetention();
  }

  /** `folder` is a path in the data folder, so it must never be a user's text unchecked. */
  async openStream(folder: string, poolName: PoolName, policy: StreamPolicy): Promise<Stream> {
    const pool = this.pool(poolName);
    const stream = await Stream.open(this.context, folder, pool, policy);
    pool.streams.add(stream);
    pool.enforceRetention();
    return stream;
  }

  /** A closed stream does not count against its quota pool until it is opened again. */
  async closeStream(stream: Stream): Promise<void> {
    const pool = [...this.pools.values()].find(({ streams }) => streams.has(stream));
    pool?.streams.delete(stream);
    await pool?.settle();
    await stream.close();
    pool?.enforceRetention();
  }

  /** Closes a stream and deletes all that it holds. */
  async removeStream(stream: Stream): Promise<void> {
    await this.closeStream(stream);
    // A scan that is under way then ends, rather than take the missing files for damage.
    stream.log.segments.length = 0;
    await this.context.disk.remove(stream.log.folder);
  }

  /** A large table of like objects names their `fields`, so that it keeps no names in memory. */
  async openStore<Value>(folder: string, fields?: readonly string[]): Promise<Store<Value>> {
    const maxBytes = (): number => Math.max(MIN_STORE_BYTES, this.quotaBytes * STORE_FRACTION);
    const store = await Store.open<Value>(this.context, folder, maxBytes, fields);
    this.stores.add(store);
    return store;
  }

  /** Whether the folder may hold something. True if the folder cannot be listed. */
  async mayHold(folder: string): Promise<boolean> {
    return (await this.context.disk.list(folder).catch(() => undefined))?.length !== 0;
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

  synced(): Promise<boolean> {
    return new Promise((resolve) => this.whenSynced(resolve));
  }

  async close(): Promise<void> {
    this.historyTimer.cancel();
    const pools = [...this.pools.values()];
    const streams = pools.flatMap((pool) => [...pool.streams]);
    for (const pool of pools) pool.streams.clear();
    await this.makingRoom;
    await Promise.all(pools.map((pool) => pool.settle()));
    await Promise.all([...streams, ...this.stores].map((log) => log.close()));
    await this.context.damage.settle();
  }

  /** The disk filled before the quota did. History of any kind goes first; then the journal follows `when_full`. */
  private async makeRoom(bytes: number): Promise<void> {
    for (const pool of this.pools.values()) if (bytes > 0) bytes = await pool.freeSpace(bytes, false);
    const { syncs } = this.context.totals;
    this.drops = { count: syncs === this.drops.atSyncs ? this.drops.count + 1 : 1, atSyncs: syncs };
    if (bytes > 0 && this.drops.count <= MAX_FRUITLESS_DROPS) await this.pools.get('journal')?.freeSpace(bytes, true);
  }

  private enforceRetention(): void {
    for (const name of this.pools.keys()) this.pool(name).enforceRetention();
  }

  private pool(name: PoolName): QuotaPool {
    const pool = this.pools.get(name) ?? new QuotaPool(this.context);
    pool.maxBytes = this.poolBytes(name);
    this.pools.set(name, pool);
    return pool;
  }
}
