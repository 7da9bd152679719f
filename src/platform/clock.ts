import { existsSync } from 'node:fs';
import type { Clock, Timer } from '../base/clock.ts';
import { readFact } from './facts.ts';

/** Node fires a longer timer at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const TRUST_CHECK_MS = 1000;

export class SystemClock implements Clock {
  readonly bootId = parseInt(readFact('/proc/sys/kernel/random/boot_id')?.slice(0, 8) ?? '0', 16);
  /** Makes `performance.now` count from boot, as the reader thread does. */
  private readonly startMs = Number(process.hrtime.bigint()) / 1e6 - performance.now();
  private trusted = false;
  private trustCheckedMs = -Infinity;

  monotonicMs(): number {
    return this.startMs + performance.now();
  }

  wallMs(): number {
    return Date.now();
  }

  /** Where systemd-timesyncd runs, the clock is trusted once it has been set. */
  isTrusted(): boolean {
    if (!this.trusted && this.monotonicMs() - this.trustCheckedMs > TRUST_CHECK_MS) {
      this.trustCheckedMs = this.monotonicMs();
      this.trusted = !existsSync('/run/systemd/timesync') || existsSync('/run/systemd/timesync/synchronized');
    }
    return this.trusted;
  }

  after(delayMs: number, action: () => void): Timer {
    const wait = (leftMs: number): NodeJS.Timeout =>
      leftMs > MAX_TIMEOUT_MS
        ? setTimeout(() => (timeout = wait(leftMs - MAX_TIMEOUT_MS)), MAX_TIMEOUT_MS)
        : setTimeout(action, leftMs);
    let timeout = wait(delayMs);
    return { cancel: () => clearTimeout(timeout) };
  }

  soon(action: () => void): void {
    setImmediate(action);
  }
}
