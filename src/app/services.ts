import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import { TopicTable } from '../base/topic-table.ts';
import { Broker } from '../core/broker.ts';
import { CommandLedger } from '../forward/command-ledger.ts';
import { Directory } from '../forward/directory.ts';
import { quotaBytes, type StorageConfig } from '../log/config.ts';
import { MemoryDisk } from '../log/memory-disk.ts';
import { Storage } from '../log/storage.ts';
import type { Store } from '../log/store.ts';
import type { Stream } from '../log/stream.ts';
import { Addons } from '../platform/addons.ts';
import { SystemClock } from '../platform/clock.ts';
import { Network } from '../platform/connection.ts';
import type { DataFolder } from '../platform/data-folder.ts';
import { SystemDisk } from '../platform/disk.ts';
import { type Helper, loadHelper } from '../platform/helper.ts';
import { FallbackReader, NativeReader, type PortReader } from '../platform/port-reader.ts';
import type { Config } from './config/schema.ts';

/** With `storage.memory`, a percentage is of this. */
const MEMORY_DISK_BYTES = 64 * 2 ** 20;

/** What lasts as long as the gateway, and all its parts are built on. */
export interface Services {
  readonly id: string;
  readonly folder: DataFolder;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly random: () => number;
  readonly limits: Limits;
  readonly topics: TopicTable;
  readonly storage: Storage;
  readonly journal: Stream;
  readonly broker: Broker;
  readonly network: Network;
  readonly addons: Addons;
  readonly helper: Helper | undefined;
  readonly reader: PortReader;
  readonly ledger: CommandLedger;
  readonly peers: Directory;
  readonly roster: Store<true>;
}

function quotaIn(folder: DataFolder, config: StorageConfig): number {
  return quotaBytes(config, config.memory ? MEMORY_DISK_BYTES : folder.fileSystemBytes);
}

export async function openServices(
  config: Config,
  folder: DataFolder,
  clock: Clock,
  logger: Logger,
): Promise<Services> {
  const base = { id: config.id, folder, clock, logger, random: Math.random, limits: { ...config.limits } };
  const addons = new Addons(`${folder.path}/addons`, logger);
  const helper = loadHelper(addons);
  if (clock instanceof SystemClock && helper !== undefined) clock.askKernel(() => helper.clockErrorUs());

  const topics = new TopicTable();
  const disk = config.storage.memory ? new MemoryDisk() : new SystemDisk(folder.path, helper);
  const storage = new Storage({ ...base, topics, disk }, config.storage, quotaIn(folder, config.storage));
  const journal = await storage.openStream('journal', 'journal', { whenFull: config.storage.when_full });
  const broker = new Broker(clock, base.limits, storage, await storage.openStore('retained'));
  broker.capture(journal, ['dev/#']);

  const reader = helper === undefined ? new FallbackReader(clock) : new NativeReader(helper);
  return {
    ...base,
    topics,
    storage,
    journal,
    broker,
    network: new Network(clock, base.limits),
    addons,
    helper,
    reader,
    ledger: await CommandLedger.open(storage),
    peers: new Directory(),
    roster: await storage.openStore('peers'),
  };
}

export function reconfigureServices({ limits, journal, storage, folder }: Services, config: Config): void {
  Object.assign(limits, config.limits);
  journal.policy.whenFull = config.storage.when_full;
  storage.configure(config.storage, quotaIn(folder, config.storage));
}
