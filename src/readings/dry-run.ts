import type { Clock, Timer } from '../base/clock.ts';
import type { TableMemory } from '../base/memory.ts';
import { Message } from '../base/message.ts';
import { matches, matchesAny } from '../base/topic.ts';
import { RULE_PREFIX, type RuleConfig } from './rules/config.ts';
import { Rule, type Transition } from './rules/rule.ts';
import { SUMMARY_PREFIX, type SummaryConfig } from './summaries/config.ts';
import { bytesForEach, summaryMessage, Windows } from './summaries/windows.ts';

interface PendingTimer extends Timer {
  readonly dueMs: number;
  readonly action: () => void;
}

/** A clock that follows the times of stored messages. It joins all their boots into one, which has no steps. */
class HistoryClock implements Clock {
  readonly bootId = 0;
  private nowMs = 0;
  private wallOffsetMs: number;
  private trusted: boolean;
  /** The boot of the last message, and when it began on this clock. */
  private boot: { id: number; beganMs: number };
  private readonly timers = new Set<PendingTimer>();
  /** No timer is due before this. */
  private earliestMs = Infinity;

  constructor(first: Message) {
    this.wallOffsetMs = first.wallMs;
    this.trusted = first.clockTrusted;
    this.boot = { id: first.bootId, beganMs: -first.monotonicMs };
  }

  monotonicMs(): number {
    return this.nowMs;
  }

  wallMs(): number {
    return this.nowMs + this.wallOffsetMs;
  }

  isTrusted(): boolean {
    return this.trusted;
  }

  after(delayMs: number, action: () => void): Timer {
    const timer: PendingTimer = { dueMs: this.nowMs + delayMs, action, cancel: () => this.timers.delete(timer) };
    this.timers.add(timer);
    this.earliestMs = Math.min(this.earliestMs, timer.dueMs);
    return timer;
  }

  soon(action: () => void): void {
    this.after(0, action);
  }

  /** Moves on to the message's arrival, and gives the message this clock's boot and monotonic time. */
  follow(message: Message): void {
    if (message.bootId !== this.boot.id) {
      const gapMs = this.trusted && message.clockTrusted ? Math.max(0, message.wallMs - this.wallMs()) : 0;
      this.boot = { id: message.bootId, beganMs: this.nowMs + gapMs - message.monotonicMs };
    }
    message.monotonicMs += this.boot.beganMs;
    message.bootId = this.bootId;
    this.advance(message.monotonicMs - this.nowMs);
    this.wallOffsetMs = message.wallMs - message.monotonicMs;
    this.trusted = message.clockTrusted;
  }

  advance(durationMs: number): void {
    const endMs = this.nowMs + Math.max(0, durationMs);
    while (this.earliestMs <= endMs) {
      let next: PendingTimer | undefined;
      for (const timer of this.timers) if (timer.dueMs < (next?.dueMs ?? Infinity)) next = timer;
      this.earliestMs = next?.dueMs ?? Infinity;
      if (next === undefined || next.dueMs > endMs) break;
      this.nowMs = next.dueMs;
      next.cancel();
      next.action();
    }
    this.nowMs = endMs;
  }
}

interface DryRunConfig {
  readonly id: string;
  readonly rule: readonly RuleConfig[];
  readonly summary: readonly SummaryConfig[];
}

/** Whether a stored message is what a rule or a summary published. A dry run makes its own. */
export function isDerived({ origin }: Message): boolean {
  return origin.startsWith(RULE_PREFIX) || origin.startsWith(SUMMARY_PREFIX);
}

/** Runs summaries and rules on stored messages, from a clean state. What they publish goes only to `emit`, and to each other. */
export class DryRun {
  readonly rules: readonly { name: string; filters: string[]; rule: Rule }[];
  /** How many stored messages a rule or a summary has taken. */
  readings = 0;
  private readonly clock: HistoryClock;
  private readonly summaries: { of: string; windows: Windows; timer?: Timer }[];

  constructor(
    config: DryRunConfig,
    first: Message,
    memory: TableMemory,
    private readonly emit: (message: Message) => void,
  ) {
    const clock = new HistoryClock(first);
    const onTransition = ({ action, alarm }: Transition): void => {
      for (const message of [alarm, action].filter((one) => one instanceof Message)) {
        message.stamp(clock);
        this.publish(message);
      }
    };
    this.clock = clock;
    this.rules = config.rule.map((table) => {
      const rule = new Rule(table, { id: config.id, clock, memory, onTransition });
      return { name: table.name, filters: rule.filters, rule };
    });
    const maxBytes = (): number => bytesForEach(config.summary.length);
    this.summaries = config.summary.map((table) => ({
      of: table.of,
      windows: new Windows(table, clock, maxBytes, (window) => this.publish(summaryMessage(window, table.name, clock))),
    }));
  }

  /** Takes the stored messages in order, `first` too, and changes them. */
  push(message: Message): void {
    this.clock.follow(message);
    if (this.route(message)) this.readings++;
  }

  /** Lets time run on until `wallMs`, and then closes the windows that are still open. */
  finish(wallMs: number): void {
    const { clock } = this;
    clock.advance(clock.isTrusted() ? wallMs - clock.wallMs() : 0);
    for (const { windows } of this.summaries) windows.closeAll();
    clock.advance(0);
  }

  close(): void {
    for (const { rule } of this.rules) rule.stop();
  }

  /** Returns whether anything took the message. */
  private route(message: Message): boolean {
    const rules = this.rules.filter(({ filters }) => matchesAny(filters, message.topic.name));
    const summaries = this.summaries.filter(({ of }) => matches(of, message.topic.name));
    for (const { rule } of rules) rule.push(message);
    for (const summary of summaries) {
      summary.windows.add(message);
      if (summary.timer === undefined) this.closeDue(summary);
    }
    return rules.length + summaries.length > 0;
  }

  private closeDue(summary: DryRun['summaries'][number]): void {
    const delayMs = summary.windows.closeDue();
    summary.timer = delayMs === Infinity ? undefined : this.clock.after(delayMs, () => this.closeDue(summary));
  }

  private publish(message: Message): void {
    this.emit(message);
    this.clock.soon(() => this.route(message));
  }
}
