/** Who else has a serial port, as far as /proc tells without opening it. */
import { existsSync, readdirSync, readFile, readlinkSync, realpathSync, type Stats, statSync } from 'node:fs';
import { basename } from 'node:path';
import { promisify } from 'node:util';
import { readFact, sysroot, unlessFails } from './facts.ts';

export class PortBusyError extends Error {
  constructor(readonly holder: string) {
    super(`it is locked by ${holder}`);
  }
}

const majorOf = (device: number): number => (device >> 8) & 0xfff;
const minorOf = (device: number): number => (device & 0xff) | ((device >> 12) & 0xfff00);

export function isPseudoTerminal({ rdev }: Stats): boolean {
  return majorOf(rdev) >= 136 && majorOf(rdev) <= 143;
}

export function isUsbPort({ rdev }: Stats): boolean {
  const entry = `${sysroot()}/sys/dev/char/${majorOf(rdev)}:${minorOf(rdev)}`;
  return /\/usb\d+\//.test(unlessFails(() => readlinkSync(entry)) ?? '');
}

function describeProcess(pid: string): string {
  return `${readFact(`/proc/${pid}/comm`) ?? 'another program'} (pid ${pid})`;
}

/** The kernel takes 10 ms or more to list its locks, so the event loop does not wait for that. */
async function flockHolder(path: string): Promise<string | undefined> {
  const { dev, ino } = statSync(path);
  const hex = (value: number): string => value.toString(16).padStart(2, '0');
  const file = `${hex(majorOf(dev))}:${hex(minorOf(dev))}:${ino}`;
  // On Node 18, `readFile` of `fs/promises` gives only the first 4 KB of a file in /proc.
  const locks = await promisify(readFile)('/proc/locks', 'utf8').catch(() => '');
  return new RegExp(`\\d: \\w+\\s+\\w+\\s+\\w+\\s+(-?\\d+)\\s+${file}\\s`).exec(locks)?.[1];
}

/** minicom and pppd leave a file that holds their pid. A file whose process has ended is ignored. */
function lockFileHolder(path: string): string | undefined {
  const root = sysroot();
  return ['run/lock', 'var/lock']
    .flatMap((folder) => [path, realpathSync(path)].map((name) => `${root}/${folder}/LCK..${basename(name)}`))
    .map((file) => /^\d+/.exec(readFact(file) ?? '')?.[0])
    .find((pid) => pid !== undefined && existsSync(`/proc/${Number(pid)}`));
}

/** The process that has locked the port, as "name (pid N)". Rejects if there is no such port. */
export async function lockHolder(path: string): Promise<string | undefined> {
  const pid = (await flockHolder(path)) ?? lockFileHolder(path);
  return pid && describeProcess(pid);
}

/** Another process that has the port open, as "name (pid N)". Only root sees other users'. This reads all of /proc. */
export function portHolder(path: string, exceptPid: number = process.pid): string | undefined {
  const port = unlessFails(() => statSync(path));
  if (port?.isCharacterDevice() !== true) return undefined;
  const isSame = (link: string): boolean => {
    // Files elsewhere are not looked at: one on a dead network mount would hang.
    if (!readlinkSync(link).includes('/dev/')) return false;
    const other = statSync(link);
    // A container may have the port under any name, but it numbers its own pseudo-terminals.
    return other.isCharacterDevice() && other.rdev === port.rdev && (!isPseudoTerminal(port) || other.dev === port.dev);
  };
  const holds = (pid: string): boolean =>
    (unlessFails(() => readdirSync(`/proc/${pid}/fd`)) ?? []).some((fd) =>
      unlessFails(() => isSame(`/proc/${pid}/fd/${fd}`)),
    );
  const others = readdirSync('/proc').filter((name) => /^\d+$/.test(name) && Number(name) !== exceptPid);
  const pid = others.findLast(holds);
  return pid && describeProcess(pid);
}
