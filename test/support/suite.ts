import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'uvu';

const cleanUps = [];

/** Runs `action` when the current test ends, passed or not; the last one given runs first. */
export function cleanUp(action) {
  cleanUps.push(action);
}

test.after.each(async () => {
  while (cleanUps.length > 0) await cleanUps.pop()();
});

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'ferrule-test-'));
  cleanUp(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** uvu's `test`. End each file with `test.run()`. */
export { test };
