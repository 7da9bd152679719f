import { existsSync } from 'node:fs';
import { readFact } from './facts.ts';

/** No release of Ferrule ran before this. */
const EARLIEST_MS = Date.UTC(2025, 0, 1);
/** What the kernel reports until an NTP client has told it better. */
const UNSYNCED_ERROR_US = 16_000_000;
const RTC_TOLERANCE_MS = 10_000;
/** Signs of a machine that may boot with a date that is plausible and wrong. */
const MAY_LACK_A_CLOCK = ['/sys/firmware/devicetree/base', '/etc/fake-hwclock.data', '/run/systemd/timesync'];

export interface ClockFacts {
  wallMs: number;
  /** Whether it has jumped while we watched. fake-hwclock has had its turn by then, so somebody has set it. */
  hasStepped: boolean;
  /** Negative if it is not known. */
  kernelErrorUs: number;
}

/** Whether the wall clock can be believed. `FERRULE_SYSROOT` stands for another machine, with another kernel. */
export function isClockSet({ wallMs, hasStepped, kernelErrorUs }: ClockFacts): boolean {
  const root = process.env.FERRULE_SYSROOT ?? '';
  if (process.env.FERRULE_CLOCK === 'trusted') return true;
  if (wallMs < EARLIEST_MS) return false;
  if (hasStepped || existsSync(`${root}/run/systemd/timesync/synchronized`)) return true;
  if (root === '' && kernelErrorUs >= 0 && kernelErrorUs < UNSYNCED_ERROR_US) return true;
  // A hardware clock that lost its power starts again from 1970 or 2000, so one that agrees has kept the time.
  const hardwareMs = Number(readFact(`${root}/sys/class/rtc/rtc0/since_epoch`)) * 1000;
  if (Math.abs(hardwareMs - wallMs) < RTC_TOLERANCE_MS) return true;
  return !MAY_LACK_A_CLOCK.some((path) => existsSync(root + path));
}
