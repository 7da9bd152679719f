import { type FileSettings, type Setting, table } from '../base/settings.ts';

/** The `[auth]` table. */
export function authSchema(_files: FileSettings): Setting<object> {
  return table({});
}
