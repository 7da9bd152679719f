import { every, type Timer } from '../base/clock.ts';
import { describeError } from '../base/errors.ts';
import type { UpstreamContext } from './context.ts';
import { channelName, setAsideFolder, upstreamOfChannel } from './names.ts';

const GRACE_MS = 86400_000;
const CHECK_MS = 10_000;

/**
 * The channels of upstreams that have left the config. Each is kept for a day, so that a slip in the file loses no
 * backlog, and no longer, since it would hold the journal full for ever.
 */
export class Orphans {
  /** When each was first missed. */
  private sinceMs = new Map<string, number>();
  private timer: Timer | undefined;

  constructor(private readonly context: Pick<UpstreamContext, 'clock' | 'journal' | 'logger' | 'storage'>) {}

  update(configured: readonly string[]): void {
    const { clock, journal, logger } = this.context;
    const stored = [...journal.channels.keys()].flatMap((channel) => upstreamOfChannel(channel) ?? []);
    const names = stored.filter((name) => !configured.includes(name));
    this.sinceMs = new Map(names.map((name) => [name, this.sinceMs.get(name) ?? clock.monotonicMs()]));
    for (const warning of this.warnings()) logger.warn(warning);
    this.stop();
    if (names.length > 0) this.timer = every(clock, CHECK_MS, () => this.check());
  }

  warnings(): string[] {
    return [...this.sinceMs.keys()].flatMap((name) => {
      const pending = this.pendingFor(name);
      const fix = `Put it back within a day, or run "ferrule upstream forget ${name}".`;
      return pending === 0
        ? []
        : `upstream ${name} is no longer in the config, and ${pending} messages wait for it. ${fix}`;
    });
  }

  /** Removes all that is stored for it, and says so. Undefined if there is no such orphan. */
  forget(name: string): string | undefined {
    const { journal, storage, logger } = this.context;
    if (!this.sinceMs.delete(name)) return undefined;
    const text = `upstream ${name} is forgotten, with the ${this.pendingFor(name)} messages that waited for it`;
    logger.warn(text);
    journal.removeChannel(channelName(name));
    storage.context.disk
      .remove(setAsideFolder(name))
      .catch((error: unknown) => logger.error(`cannot remove ${setAsideFolder(name)}: ${describeError(error)}`));
    if (this.sinceMs.size === 0) this.stop();
    return text;
  }

  stop(): void {
    this.timer?.cancel();
  }

  private pendingFor(name: string): number {
    return this.context.journal.channels.get(channelName(name))?.pending ?? 0;
  }

  private check(): void {
    const { clock, journal } = this.context;
    for (const [name, sinceMs] of this.sinceMs) {
      // New readings matter more than old ones that have nowhere to go.
      if (journal.isFull() || clock.monotonicMs() - sinceMs > GRACE_MS) this.forget(name);
    }
  }
}
