import * as v from 'valibot';
import { duration, flag, interval, keyword, parseSize, setting, table } from '../base/settings.ts';

const MIN_QUOTA_BYTES = 2 ** 20;

const quota = setting<{ percent: number } | { bytes: number }>(
  'a share of the file system such as "25%", or a size of 1MB or more such as "256MB"',
  (input) => {
    const percent = Number(/^\s*([\d.]+)\s*%\s*$/.exec(String(input))?.[1]);
    if (percent > 0 && percent <= 100) return { percent };
    const bytes = parseSize(input) ?? 0;
    return bytes >= MIN_QUOTA_BYTES ? { bytes } : undefined;
  },
);

/** The `[storage]` table. */
export const storageSchema = table({
  max_size: v.optional(quota, '25%'),
  history: v.optional(duration, '7d'),
  sync_interval: v.optional(interval, '1s'),
  when_full: v.optional(keyword(['drop-oldest', 'refuse']), 'drop-oldest'),
  memory: v.optional(flag, false),
});

export type StorageConfig = v.InferOutput<typeof storageSchema>;

export function quotaBytes({ max_size }: StorageConfig, fileSystemBytes: number): number {
  if ('bytes' in max_size) return max_size.bytes;
  return Math.max(MIN_QUOTA_BYTES, Math.floor((fileSystemBytes * max_size.percent) / 100));
}
