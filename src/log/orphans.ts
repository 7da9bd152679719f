import { type Clock, every, type Timer } from '../base/clock.ts';
import type { Logger } from '../base/logger.ts';
import type { Stream } from './stream.ts';

const GRACE_MS = 86400_000;
const CHECK_MS = 10_000;

/** A kind of thing in the config that has a channel on the journal. */
export interface OrphanKind {
  noun: string;
  /** Its channel's name is this and its own. */
  prefix: string;
  advice?: (name: string) => string;
  /** Removes whatever else is stored for it. */
  onForget?: (name: string) => void;
}

/**
 * The channels of things that have left the config. Each is kept for a day, so that a slip in the file loses no backlog,
 * and no longer, since it would hold the journal full for ever.
 */
export class Orphans {
  /** When each was first missed. */
  private sinceMs = new Map<string, number>();
  private timer: Timer | undefined;

  constructor(
    private readonly context: { clock: Clock; journal: Stream; logger: Logger },
    private readonly kind: OrphanKind,
  ) {}

  update(configured: readonly string[]): void {
    const { clock, journal, logger } = this.context;
    const { prefix } = this.kind;
    const stored = [...journal.channels.keys()].filter((channel) => channel.startsWith(prefix));
    const names = stored.map((channel) => channel.slice(prefix.length)).filter((name) => !configured.includes(name));
    this.sinceMs = new Map(names.map((name) => [name, this.sinceMs.get(name) ?? clock.monotonicMs()]));
    for (const warning of this.warnings()) logger.warn(warning);
    this.stop();
    if (names.length > 0) this.timer = every(clock, CHECK_MS, () => this.check());
  }

  warnings(): string[] {
    const { noun, advice = () => 'Put it back within a day.' } = this.kind;
    return [...this.sinceMs.keys()]
      .filter((name) => this.pendingFor(name) > 0)
      .map(
        (name) =>
          `${noun} ${name} is no longer in the config, and ${this.pendingFor(name)} messages wait for it. ${advice(name)}`,
      );
  }

  /** Removes all that is stored for it, and says so. Undefined if there is no such orphan. */
  forget(name: string): string | undefined {
    const { journal, logger } = this.context;
    const { noun, prefix, onForget } = this.kind;
    if (!this.sinceMs.delete(name)) return undefined;
    const text = `${noun} ${name} is forgotten, with the ${this.pendingFor(name)} messages that waited for it`;
    logger.warn(text);
    journal.removeChannel(prefix + name);
    onForget?.(name);
    if (this.sinceMs.size === 0) this.stop();
    return text;
  }

  stop(): void {
    this.timer?.cancel();
  }

  private pendingFor(name: string): number {
    return this.context.journal.channels.get(this.kind.prefix + name)?.pending ?? 0;
  }

  private check(): void {
    const { clock, journal } = this.context;
    for (const [name, sinceMs] of this.sinceMs) {
      // New readings matter more than old ones that have nowhere to go. A failing disk is not their doing.
      const isInTheWay = journal.isFull() && journal.log.failure === undefined;
      if (isInTheWay || clock.monotonicMs() - sinceMs > GRACE_MS) this.forget(name);
    }
  }
}
