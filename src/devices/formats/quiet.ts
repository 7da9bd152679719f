import type { Clock, Timer } from '../../base/clock.ts';

/** Notices when a line has gone quiet, with one timer for each `gapMs` rather than one for each read. */
export class QuietTimer {
  private lastInputMs = 0;
  private timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly gapMs: number,
    private readonly onQuiet: () => void,
  ) {}

  onInput(arrivalMs: number): void {
    this.lastInputMs = arrivalMs;
    this.timer ??= this.wait();
  }

  cancel(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }

  private wait(): Timer {
    return afterInput(this.clock, this.lastInputMs + this.gapMs - this.clock.monotonicMs(), () => {
      const isQuiet = this.clock.monotonicMs() >= this.lastInputMs + this.gapMs;
      this.timer = isQuiet ? undefined : this.wait();
      if (isQuiet) this.onQuiet();
    });
  }
}

/** The one pending step of an exchange with a device. It runs as with `afterInput`, and setting a step cancels the last. */
export class StepTimer {
  private timer: Timer | undefined;

  constructor(private readonly clock: Clock) {}

  after(delayMs: number, action: () => void): void {
    this.cancel();
    this.timer = afterInput(this.clock, Math.ceil(delayMs), action);
  }

  cancel(): void {
    this.timer?.cancel();
  }
}

/**
 * A timer that runs after pending input has been read. After a stall of the event loop, timers run before the bytes that
 * came during the stall, which would look like silence.
 */
export function afterInput(clock: Clock, delayMs: number, action: () => void): Timer {
  let isCancelled = false;
  const timer = clock.after(Math.max(0, delayMs), () => clock.soon(() => isCancelled || action()));
  return {
    cancel: () => {
      isCancelled = true;
      timer.cancel();
    },
  };
}
