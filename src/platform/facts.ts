import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';

/** The text of a small file in /proc, /sys or /etc, trimmed; undefined if it cannot be read. */
export function readFact(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8').replaceAll('\0', '').trim();
  } catch {
    return undefined;
  }
}

/** A name for this board. Its serial number comes first, since a cloned card carries the machine id along. */
export function boardId(): string {
  const root = process.env.FERRULE_SYSROOT ?? '';
  const serial =
    readFact(`${root}/sys/firmware/devicetree/base/serial-number`) ??
    /^Serial\s*:\s*(\w+)/m.exec(readFact(`${root}/proc/cpuinfo`) ?? '')?.[1];
  const id = serial?.replace(/^0+/, '') || readFact(`${root}/etc/machine-id`)?.slice(0, 12) || hostname();
  return id.toLowerCase().replace(/[^a-z0-9-]/g, '-');
}
