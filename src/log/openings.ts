import { withTimeout, type Clock } from '../base/clock.ts';
import type { Logger } from '../base/logger.ts';
import type { Syncable } from './backpressure.ts';

/** Longer than a slow SD card takes to sync a whole segment. */
const STALL_TIMEOUT_MS = 5000;

/** Runs the syncs that opening a log needs. Opening waits for its sync, unless the disk stalls: the log then opens
 * without it, and nothing is acknowledged until the sync is done. After a stall the syncs run one at a time, so that
 * they do not take all of Node's few threads, which reads and name lookups need too.
 */
export class Openings implements Syncable {
  folder = '';
  readonly failure = new Error('the disk has stopped answering');
  private stalled: Promise<void> | undefined;
  private readonly waiters: ((stored: boolean) => void)[] = [];

  constructor(
    private readonly host: { clock: Clock; logger: Logger },
    private readonly unsynced: Set<Syncable>,
  ) {}

  /** Resolves when `work` is done or stalled. `done` resolves only when it is done. `work` must not reject. */
  async run(folder: string, work: () => Promise<unknown>): Promise<{ done: Promise<unknown> }> {
    const { clock, logger } = this.host;
    const done = this.stalled?.then(work) ?? work();
    if (this.stalled === undefined) {
      const finished = done.then(() => true);
      if (await withTimeout(clock, STALL_TIMEOUT_MS, finished)) return { done };
      const advice = 'Live messages still flow, but nothing is acknowledged until it answers.';
      logger.error(`storage: cannot write ${folder}: ${this.failure.message}. ${advice}`);
      this.folder = folder;
    }
    const stalled: Promise<void> = Promise.all([this.stalled, done]).then(() => {
      if (this.stalled === stalled) this.onAnswered();
    });
    this.stalled = stalled;
    this.unsynced.add(this);
    return { done };
  }

  sync(done: (stored: boolean) => void): void {
    if (this.stalled === undefined && this.waiters.length === 0) done(true);
    else this.waiters.push(done);
  }

  hurry(): void {}

  backlogBytes(): number {
    return 0;
  }

  private onAnswered(): void {
    this.host.logger.info('storage: the disk is answering again');
    this.stalled = undefined;
    while (this.stalled === undefined && this.waiters.length > 0) this.waiters.shift()?.(true);
    if (this.stalled === undefined) this.unsynced.delete(this);
  }
}
