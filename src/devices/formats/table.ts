import type { FormatModule } from '../decoder.ts';

/** A format's code is evaluated only when a device uses it, or sends something that has yet to be recognised. */
export const FORMATS = {
  auto: () => import('./json.ts'),
  json: () => import('./json.ts'),
  forward: () => import('./forward.ts'),
} as const satisfies Record<string, () => Promise<FormatModule>>;

export type FormatName = keyof typeof FORMATS;
export const FORMAT_NAMES = Object.keys(FORMATS) as FormatName[];
