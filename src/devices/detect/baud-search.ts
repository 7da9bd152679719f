import type { Clock, Timer } from '../../base/clock.ts';

/** The likeliest first. 1,200 is left out: it sends many Arduinos into their bootloader. */
export const RATES: readonly number[] = [
  115200, 9600, 57600, 38400, 19200, 4800, 230400, 460800, 921600, 74880, 250000, 500000, 1000000, 2000000, 2400, 14400,
  28800,
];

const MIN_SILENCE_MS = 2000;

/**
 * Goes round the usual rates. Silence tells nothing, so the search rests at its first rate until it hears noise. But a
 * rate far from the right one may hear nothing at all, so it leaves the others once the device is overdue.
 */
export class BaudSearch {
  /** While true, what arrives may have been read at the rate before. */
  isChanging = false;
  private rates: number[] = [];
  private index = 0;
  private heardMs: number | undefined;
  private longestPauseMs = 0;
  private timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    first: number,
    private readonly setBaud: (baud: number) => Promise<void>,
    /** Called as it leaves a rate, with whether it has now tried them all. */
    private readonly onLeave: (isRoundOver: boolean) => void,
  ) {
    this.rates = [first];
    this.settle();
  }

  get baud(): number {
    return this.rates[this.index];
  }

  get isAtFirst(): boolean {
    return this.index === 0;
  }

  heard(arrivalMs: number): void {
    this.timer?.cancel();
    if (this.isAtFirst) this.longestPauseMs = Math.max(this.longestPauseMs, arrivalMs - (this.heardMs ?? arrivalMs));
    this.heardMs = arrivalMs;
  }

  /** Waits for more at this rate, but not for ever. */
  wait(): void {
    this.timer?.cancel();
    if (this.isAtFirst) return;
    this.timer = this.clock.after(Math.max(MIN_SILENCE_MS, 2.5 * this.longestPauseMs), () => this.next());
  }

  next(): void {
    this.timer?.cancel();
    this.index = (this.index + 1) % this.rates.length;
    if (this.isAtFirst) [this.heardMs, this.longestPauseMs] = [undefined, 0];
    this.isChanging = true;
    this.onLeave(this.isAtFirst);
    const { rates } = this;
    const onChanged = (): void => {
      this.isChanging = false;
      if (this.rates === rates) this.wait();
    };
    // An adapter that refuses a rate stays at the last one, where it goes on hearing noise.
    this.setBaud(this.baud).then(onChanged, onChanged);
  }

  /** Stops, and makes the present rate the first of any later search. */
  settle(): void {
    this.timer?.cancel();
    this.rates = [...new Set([this.baud, ...RATES])];
    this.index = this.longestPauseMs = 0;
    this.heardMs = undefined;
  }
}
