import type { Format } from '../decoder.ts';

export const FORMAT_NAMES = ['auto', 'json'] as const;
export type FormatName = (typeof FORMAT_NAMES)[number];

/** A format's code is evaluated only when a device uses it. */
export const FORMATS: Readonly<Record<FormatName, () => Promise<Format>>> = {
  auto: async () => (await import('./json.ts')).jsonLines,
  json: async () => (await import('./json.ts')).jsonLines,
};
