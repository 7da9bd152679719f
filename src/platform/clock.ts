import type { Clock, Timer } from '../base/clock.ts';
import { isClockSet } from './clock-trust.ts';
import { readFact } from './facts.ts';

/** Node fires a longer timer at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const TRUST_CHECK_MS = 1000;
/** NTP slews a clock by far less than this between two checks. */
const STEP_MS = 2000;

/** As `performance.now`, which would load a dozen modules. */
const uptimeMs = (): number => process.uptime() * 1000;

export class SystemClock implements Clock {
  /** Where the kernel does not say, each process counts as a boot, so that no two boots are taken for one. */
  readonly bootId =
    parseInt(readFact('/proc/sys/kernel/random/boot_id')?.slice(0, 8) ?? '', 16) || Math.floor(Math.random() * 2 ** 32);
  /** Makes the process's uptime count from boot, as the reader thread does. A delay between the two reads errs low. */
  private readonly startMs = Math.max(...[0, 1, 2].map(() => Number(process.hrtime.bigint()) / 1e6 - uptimeMs()));
  private trusted = false;
  private checked = { atMs: -Infinity, offsetMs: this.wallMs() - this.monotonicMs() };
  private kernelErrorUs = (): number => -1;

  monotonicMs(): number {
    return this.startMs + uptimeMs();
  }

  wallMs(): number {
    return Date.now();
  }

  /** Gives it the kernel's bound on the clock's error, which Node cannot read. */
  askKernel(errorUs: () => number): void {
    this.kernelErrorUs = errorUs;
    this.checked.atMs = -Infinity;
  }

  /** Once it is trusted it stays so: a clock that was set drifts by seconds a day, not by days. */
  isTrusted(): boolean {
    if (this.trusted) return true;
    const atMs = this.monotonicMs();
    if (atMs - this.checked.atMs < TRUST_CHECK_MS) return false;
    const wallMs = this.wallMs();
    const hasStepped = Math.abs(wallMs - atMs - this.checked.offsetMs) > STEP_MS;
    this.checked = { atMs, offsetMs: wallMs - atMs };
    return (this.trusted = isClockSet({ wallMs, hasStepped, kernelErrorUs: this.kernelErrorUs() }));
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
