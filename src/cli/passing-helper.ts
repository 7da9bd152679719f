import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Logger } from '../base/logger.ts';
import { Addons } from '../platform/addons.ts';
import { type Helper, loadHelper } from '../platform/helper.ts';

export const SILENT: Logger = { info: () => {}, warn: () => {}, error: () => {} };

/** The native helper for a command that has no data folder to unpack it in. Once loaded, it does not need its file. */
export function passingHelper(): Helper | undefined {
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), 'ferrule-'));
    return loadHelper(new Addons(folder, SILENT));
  } catch {
    return undefined; // The disk may be the very thing that is broken.
  } finally {
    if (folder !== undefined) rmSync(folder, { recursive: true, force: true });
  }
}
