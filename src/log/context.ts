import type { Clock } from '../base/clock.ts';
import type { Disk } from '../base/disk.ts';
import type { Logger } from '../base/logger.ts';
import type { MemoryBudget } from '../base/memory.ts';
import type { TopicTable } from '../base/topic-table.ts';
import type { Backpressure, Syncable } from './backpressure.ts';
import type { Damage } from './damage.ts';
import type { Openings } from './openings.ts';
import type { BlockPool } from './tail.ts';

/** What storage needs from the machine. A simulation supplies its own. */
export interface StorageHost {
  readonly clock: Clock;
  readonly disk: Disk;
  readonly logger: Logger;
  readonly topics: TopicTable;
  readonly memory: MemoryBudget;
  /** This release is on trial, and the board may yet go back to the one before it. */
  readonly isOnTrial?: boolean;
  /** From 0 up to 1. */
  readonly random: () => number;
}

/** What the logs of one data folder have in common. */
export interface LogContext extends StorageHost {
  /** Changed in place by a reload. */
  readonly policy: { syncIntervalMs: number; historyMs: number };
  readonly totals: { appends: number; losses: number; bytesWritten: number; syncs: number; damagedBytes: number };
  /** The logs with records that are not yet synced. */
  readonly unsynced: Set<Syncable>;
  readonly openings: Openings;
  readonly blocks: BlockPool;
  readonly damage: Damage;
  readonly backpressure: Backpressure;
  /** Says that a log has `bytes` to write, and the disk has no room. */
  onDiskFull(bytes: number): void;
}
