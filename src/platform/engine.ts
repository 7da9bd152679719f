// V8's defaults suit a web page. These suit a small board that does one thing for months.
import { setFlagsFromString } from 'node:v8';

/** Messages die young, so a young generation that never grows is as fast, and about 20 MB smaller. */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}

/**
 * A reading's path is a hundred short functions, which V8 would optimize only after thousands of readings; until then
 * each reading costs twice the CPU. Call this after the start, whose code runs only once. V8 12 counts in another way.
 */
export function optimizeSooner(): void {
  if (parseInt(process.versions.v8) < 12) setFlagsFromString('--interrupt-budget=1500');
}
