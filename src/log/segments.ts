/**
 * A log is a folder of segments, each a file of records with no header that damage could take away. All that is known
 * about one is in its name, so the folder's listing is also the log's sparse index:
 *
 *   <number>-<first offset>-<first wall ms>-<salt>.v<format version>        in hexadecimal
 */
import type { Disk } from '../base/disk.ts';
import { UserError } from '../base/errors.ts';

export const FORMAT_VERSION = 1;

export interface Segment {
  readonly path: string;
  readonly number: number;
  readonly firstOffset: number;
  readonly firstWallMs: number;
  readonly salt: number;
  /** The position of its first byte. Positions count a log's bytes, and mean something only to this process. */
  readonly start: number;
  size: number;
}

const NAME = /^([\da-f]{8})-([\da-f]{12})-([\da-f]{12})-([\da-f]{8})\.v(\d+)$/;

export function newSegment(folder: string, facts: Omit<Segment, 'path' | 'size'>): Segment {
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, '0');
  const name = [hex(facts.number, 8), hex(facts.firstOffset, 12), hex(facts.firstWallMs, 12), hex(facts.salt, 8)];
  return { ...facts, path: `${folder}/${name.join('-')}.v${FORMAT_VERSION}`, size: 0 };
}

/** The folder's segments, oldest first. */
export async function listSegments(disk: Disk, folder: string): Promise<Segment[]> {
  const segments: Segment[] = [];
  const entries = (await disk.list(folder)).sort((a, b) => (a.name < b.name ? -1 : 1));
  let start = 0;
  for (const { name, size } of entries) {
    const match = NAME.exec(name);
    if (match === null) continue;
    const path = `${folder}/${name}`;
    if (Number(match[5]) > FORMAT_VERSION) {
      throw new UserError(`${path} was written by a newer Ferrule (format ${match[5]}). Install that release again.`);
    }
    const [number, firstOffset, firstWallMs, salt] = match.slice(1, 5).map((digits) => parseInt(digits, 16));
    segments.push({ path, number, firstOffset, firstWallMs, salt, start, size });
    start += size;
  }
  return segments;
}

/** The index of the first segment that `isPast` holds for, given that it holds for all later ones; else the count. */
export function searchSegments(segments: readonly Segment[], isPast: (segment: Segment) => boolean): number {
  let [low, high] = [0, segments.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(segments[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}
