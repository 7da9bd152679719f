import * as v from 'valibot';
import { duration, type FileSettings, flag, integer, keyword, name, type Setting, table } from '../base/settings.ts';
import { commandSettings } from './command-config.ts';
import { FORMAT_NAMES } from './formats/table.ts';

const deviceSettings = {
  name,
  baud: v.optional(integer(50, 12_000_000), 115200),
  data_bits: v.optional(integer(5, 8), 8),
  parity: v.optional(keyword(['none', 'even', 'odd']), 'none'),
  stop_bits: v.optional(integer(1, 2), 1),
  rtscts: v.optional(flag, false),
  format: v.optional(keyword(FORMAT_NAMES), 'auto'),
  framing: v.optional(keyword(['cobs', 'slip', 'none'])),
  envelope: v.optional(flag, true),
  stale_after: v.optional(duration, '5m'),
  ...commandSettings,
};

/** A `[[device]]` table. */
export type DeviceConfig = v.InferOutput<v.ObjectSchema<typeof deviceSettings, undefined>> & { path: string };

export function deviceSchema(files: FileSettings): Setting<DeviceConfig> {
  return table({ ...deviceSettings, path: files.path });
}
