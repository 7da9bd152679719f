/** V8's settings for a gateway. Import this first: loading the gateway's code would make the young generation grow. */
// Node's own modules come with a code cache, which V8 refuses once a flag has changed. Every start needs these.
import 'node:cluster';
import 'node:dns';
import 'node:net';
import 'node:os';
import 'node:tty';
import { setFlagsFromString } from 'node:v8';

// Messages die young, so a young generation that never grows is as fast, and about 20 MB smaller.
setFlagsFromString('--semi-space-growth-factor=1');

/**
 * A reading's path is a hundred short functions, which V8 would optimize only after thousands of readings; until then
 * each reading costs half as much CPU again. A smaller budget also compiles code that runs only as the ports open, which
 * slows the start and takes 3 MB. Call this after the start. V8 12 counts in another way.
 */
export function optimizeSooner(): void {
  if (parseInt(process.versions.v8) < 12) setFlagsFromString('--interrupt-budget=20000');
}
