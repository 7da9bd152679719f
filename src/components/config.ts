import { type FileSettings, name, type Setting, table } from '../base/settings.ts';

/** A `[[component]]` table. */
export function componentSchema(_files: FileSettings): Setting<{ name: string }> {
  return table({ name });
}
