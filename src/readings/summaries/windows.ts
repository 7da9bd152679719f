import type { Clock } from '../../base/clock.ts';
import { Counts } from '../../base/counts.ts';
import { derivedTopic } from '../../base/device-topics.ts';
import { ENVELOPED, Message } from '../../base/message.ts';
import { Members } from '../members.ts';
import { MAX_LIVE_AGE_MS, MAX_SOURCES, outputTopic } from '../source.ts';
import { SUMMARY_PREFIX, type SummaryConfig } from './config.ts';
import { Window, type SavedWindow, type Start } from './window.ts';

/** A reading reaches the journal a little after its arrival, so a window stays open this long past its end. */
const GRACE_MS = 1000;
/** For the open windows of one summary, and of all. Each segment of the journal starts with a copy of them all. */
const MAX_BYTES = 512 * 1024;
const MAX_TOTAL_BYTES = 2 * 2 ** 20;

/** What each of `count` summaries may keep. The shares are equal, so that a flood of topics in one harms no other. */
export function bytesForEach(count: number): number {
  return Math.min(MAX_BYTES, MAX_TOTAL_BYTES / count);
}

/** A window that has closed, and is ready to be published. */
export interface ClosedWindow extends Pick<SavedWindow, 'source' | 'offset' | 'start' | 'everyMs'> {
  data: string;
}

/** A window of an earlier boot is at least as old as this boot, even if the clock has gone back. */
function ageOf(start: Start, clock: Clock): number {
  const ageMs = Object.assign(new Message(), start).ageMs(clock);
  return start.bootId === clock.bootId ? ageMs : Math.max(ageMs, clock.monotonicMs());
}

/** The summary of a window, in the usual envelope. */
export function summaryMessage({ source, start, everyMs, data }: ClosedWindow, name: string, clock: Clock): Message {
  const message = Message.of(derivedTopic(source, 'summary', name), data, 1);
  message.form = ENVELOPED;
  message.origin = SUMMARY_PREFIX + name;
  message.isLate = ageOf(start, clock) > everyMs + MAX_LIVE_AGE_MS;
  message.stamp(clock);
  // The journal corrects a time that is not trusted from its boot and its monotonic time.
  const { wallMs, clockTrusted, monotonicMs } = start;
  return Object.assign(
    message,
    clockTrusted ? { wallMs, clockTrusted } : { ...start, monotonicMs: Math.max(0, monotonicMs) },
  );
}

/** The open windows of one summary, one for each topic. It does no I/O, so `ferrule try` can run it on history. */
export class Windows {
  readonly skipped = new Counts();
  /** By topic. */
  private readonly open = new Map<string, Window>();
  private bytes = 0;
  private closedEarlyMs = -Infinity;
  private readonly members = new Members();
  private readonly onSkipped = (reason: string): void => this.skipped.add(reason);

  /** Past `maxBytes`, the window that does not fit closes early. */
  constructor(
    private readonly config: SummaryConfig,
    private readonly clock: Clock,
    private readonly maxBytes: () => number,
    private readonly onClosed: (window: ClosedWindow) => void,
    saved: readonly SavedWindow[] = [],
  ) {
    for (const { count, fields, ...head } of saved) {
      const window = this.keep(new Window(head, this.onSkipped, { count, fields }));
      if (head.everyMs !== config.every) this.close(window);
    }
  }

  get size(): number {
    return this.open.size;
  }

  /** Whether a window has lately closed early for lack of room. */
  get isFull(): boolean {
    return this.clock.monotonicMs() - this.closedEarlyMs < 2 * this.config.every;
  }

  add(message: Message): void {
    let window = this.open.get(message.topic.name);
    if (window === undefined || !this.isWithin(window.head.start, message)) {
      if (window !== undefined) this.close(window);
      window = this.start(message);
      if (window === undefined) return this.skipped.add('bad-topic');
    }
    this.bytes -= window.bytes;
    window.add(message, this.members);
    this.bytes += window.bytes;
    if (this.bytes <= this.maxBytes() && this.open.size <= MAX_SOURCES) return;
    // Not the oldest: with topics that send in turn, every window would then close after one reading.
    this.close(window);
    this.closedEarlyMs = this.clock.monotonicMs();
  }

  /** Closes the windows whose time is over. Returns how long it is until the next, or Infinity if none is open. */
  closeDue(): number {
    const { every } = this.config;
    let nextMs = Infinity;
    for (const window of this.open.values()) {
      const leftMs = every + Math.min(GRACE_MS, every / 2) - ageOf(window.head.start, this.clock);
      if (leftMs <= 0) this.close(window);
      else nextMs = Math.min(nextMs, leftMs);
    }
    return nextMs;
  }

  closeAll(): void {
    for (const window of this.open.values()) this.close(window);
  }

  save(): SavedWindow[] {
    return [...this.open.values()].map((window) => window.save());
  }

  /** Times that are not trusted compare only within one boot. A reading that is slightly out of order opens no window. */
  private isWithin(start: Start, { wallMs, clockTrusted, bootId }: Message): boolean {
    if (clockTrusted !== start.clockTrusted || (!clockTrusted && bootId !== start.bootId)) return false;
    return wallMs >= start.wallMs - GRACE_MS && wallMs < start.wallMs + this.config.every;
  }

  private start({ topic, offset, wallMs, monotonicMs, bootId, clockTrusted }: Message): Window | undefined {
    const { every, name } = this.config;
    if (outputTopic(topic.name, 'summary', name) === undefined) return undefined;
    const intoMs = wallMs % every;
    const start = { wallMs: wallMs - intoMs, monotonicMs: monotonicMs - intoMs, bootId, clockTrusted };
    return this.keep(new Window({ source: topic.name, offset, start, everyMs: every }, this.onSkipped));
  }

  private keep(window: Window): Window {
    this.open.set(window.head.source, window);
    this.bytes += window.bytes;
    return window;
  }

  private close(window: Window): void {
    this.open.delete(window.head.source);
    this.bytes -= window.bytes;
    this.onClosed({ ...window.head, data: window.render(this.config) });
  }
}
