/**
 * What sources do as unsynced bytes pile up in front of a disk that works, but is slower than they are:
 *
 *   CONGESTED    a client waits, unless it sends little and stores nothing
 *   SATURATED    every socket waits
 *   OVERRUN      a client's message is refused. Only one read that expands greatly in the log gets here
 *   OVERWHELMED  serial ports wait too. Clients are stopped well before this, so a sensor never waits for one
 *
 * The measure is the log that is furthest behind, or a quarter of all the logs together if that is more.
 * Nobody waits for a disk that has failed or stalled: live traffic goes on, and the oldest unsynced records are given up.
 */
import type { Clock, Timer } from '../base/clock.ts';
import type { DiskPressure } from '../base/disk.ts';
import { Queue } from '../base/queue.ts';

export const CONGESTED_BYTES = 5 * 2 ** 20;
const SATURATED_BYTES = 10 * 2 ** 20;
const OVERRUN_BYTES = 20 * 2 ** 20;
const OVERWHELMED_BYTES = 28 * 2 ** 20;
/** Each sync resumes the waiting sources. This poll resumes them if the disk has failed or stalled. */
const CHECK_MS = 100;
const LOGS_AT_LIMIT = 4;

/** A log, as `Storage` and `Backpressure` see it. */
export interface Syncable {
  sync(done: (stored: boolean) => void): void;
  /** Starts a sync, unless one is on its way. */
  hurry(): void;
  /** How far a working disk is behind. Zero for a disk that has failed or stalled. */
  backlogBytes(): number;
  readonly folder: string;
  readonly failure: Error | undefined;
}

export class Backpressure implements DiskPressure {
  /** A log sets this as it grows. While it is false, asking costs nothing. */
  mayBeCongested = false;
  private readonly waiting = new Queue<() => void>();
  private timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly unsynced: ReadonlySet<Syncable>,
  ) {}

  isCongested(): boolean {
    return this.mayBeCongested && this.backlogBytes() >= CONGESTED_BYTES;
  }

  isSaturated(): boolean {
    return this.mayBeCongested && this.backlogBytes() >= SATURATED_BYTES;
  }

  isOverrun(): boolean {
    return this.mayBeCongested && this.backlogBytes() >= OVERRUN_BYTES;
  }

  isOverwhelmed(): boolean {
    return this.mayBeCongested && this.backlogBytes() >= OVERWHELMED_BYTES;
  }

  whenRelieved(resume: () => void): void {
    this.waiting.push(resume);
    if (this.timer === undefined) this.awaitRelief();
  }

  onSynced(): void {
    if (this.waiting.length > 0) this.clock.soon(this.relieve);
  }

  /** A log with a small backlog is in no hurry to sync, so many such logs must be told to. */
  private awaitRelief(): void {
    this.timer = this.clock.after(CHECK_MS, this.relieve);
    if (this.unsynced.size > LOGS_AT_LIMIT) for (const log of this.unsynced) log.hurry();
  }

  private backlogBytes(): number {
    let [largest, sum] = [0, 0];
    for (const log of this.unsynced) {
      const behind = log.backlogBytes();
      largest = Math.max(largest, behind);
      sum += behind;
    }
    const bytes = Math.max(largest, sum / LOGS_AT_LIMIT);
    this.mayBeCongested = bytes >= CONGESTED_BYTES;
    return bytes;
  }

  private readonly relieve = (): void => {
    this.timer?.cancel();
    this.timer = undefined;
    for (let count = this.waiting.length; count > 0 && !this.isCongested(); count--) this.waiting.shift()?.();
    if (this.waiting.length > 0 && this.timer === undefined) this.awaitRelief();
  };
}
