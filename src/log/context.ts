import type { Clock } from '../base/clock.ts';
import type { Disk } from '../base/disk.ts';
import type { Logger } from '../base/logger.ts';
import type { TopicTable } from '../base/topic-table.ts';

/** The world that storage works in. A simulation supplies its own. */
export interface Surroundings {
  readonly clock: Clock;
  readonly disk: Disk;
  readonly logger: Logger;
  readonly topics: TopicTable;
  /** From 0 up to 1. */
  readonly random: () => number;
}

/** A log as the storage that holds it sees it. */
export interface Syncable {
  sync(done: (stored: boolean) => void): void;
  isCongested(): boolean;
  readonly folder: string;
  readonly failure: Error | undefined;
}

export interface DamageReporter {
  /** `at` is a byte of the file. */
  report(path: string, at: number, count: number): void;
}

/** What the logs of one data folder share. */
export interface LogContext extends Surroundings {
  /** Changed in place by a reload. */
  readonly policy: { syncIntervalMs: number; historyMs: number };
  readonly totals: { appends: number; bytesWritten: number; syncs: number; damagedBytes: number };
  /** The logs with records that are not yet synced. */
  readonly unsynced: Set<Syncable>;
  readonly openings: {
    run(folder: string, work: () => Promise<unknown>): Promise<{ done: Promise<unknown> }>;
  };
  readonly damage: DamageReporter;
  /** Says that a log has `bytes` to write, and the disk has no room. */
  onDiskFull(bytes: number): void;
}
