import { accessSync, constants, existsSync, mkdirSync, realpathSync, statfsSync, statSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { userInfo } from 'node:os';
import { dirname } from 'node:path';
import { describeError, errorCode, UserError } from '../base/errors.ts';
import { isAnswering } from './control.ts';
import { readFact, unlessFails } from './facts.ts';
import { bindInFolder, isListening } from './folder-socket.ts';
import { bind } from './server.ts';

const TRANSIENT_FAULTS = ['EROFS', 'ENOSPC', 'EDQUOT', 'EIO'];
/** Before 1.46, as in Debian 12's Node 18, libuv takes every abstract name for the same one. */
const HAS_ABSTRACT_NAMES = !/^1\.4[0-5]\./.test(process.versions.uv);
const LOCK_FILE = 'lock.sock';

/** The folder that one gateway keeps everything in. */
export interface DataFolder {
  readonly path: string;
  readonly fileSystemBytes: number;
  /** Whether the folder is in RAM, so that a power cut loses it. */
  readonly isInMemory: boolean;
  release(): void;
}

/** Makes the folder if need be, and locks it for this process. */
export async function claimDataFolder(path: string): Promise<DataFolder> {
  try {
    mkdirSync(path, { recursive: true, mode: 0o750 });
    accessSync(path, constants.W_OK | constants.X_OK);
  } catch (error) {
    // A disk that is full, failing or mounted read-only may recover, and live readings can flow until it does.
    if (TRANSIENT_FAULTS.includes(errorCode(error) ?? '')) return lock(path);
    const user = unlessFails(() => `the user ${userInfo().username}`) ?? 'this user';
    const fix = `Make it a folder that ${user} can write to, or choose another with --data or data_dir.`;
    throw new UserError(`cannot write to the data folder ${path}: ${describeError(error)}. ${fix}`);
  }
  return lock(path);
}

/** Frees a lock. A lock is a socket that listens, so it also ends with its process. */
type Unlock = () => void;

const lockServer = (): Server => createServer((socket) => socket.destroy());

/** A name in the abstract socket space, which needs nothing of the disk. Undefined if another process has it. */
function lockByName(path: string, nearest: string): Promise<Unlock | undefined> {
  const { dev, ino } = statSync(nearest);
  const server = lockServer();
  const unlock = (): void => void server.close();
  return bind(server, { path: `\0ferrule-${dev}-${ino}${path.slice(nearest.length).slice(-60)}` }).then(
    () => unlock,
    (error: unknown) => (errorCode(error) === 'EADDRINUSE' ? undefined : unlock),
  );
}

/** A socket in the folder. If the disk cannot take it, the gateway starts with no lock. */
async function lockByFile(path: string): Promise<Unlock | undefined> {
  if (await isListening(path, LOCK_FILE)) return undefined;
  return bindInFolder(lockServer(), path, LOCK_FILE).catch(() => () => {});
}

async function lock(path: string): Promise<DataFolder> {
  const nearest = nearestExisting(path);
  const release = await (HAS_ABSTRACT_NAMES ? lockByName(path, nearest) : lockByFile(path));
  // An abstract name does not reach across network namespaces, or to another Node's lock. The control socket does.
  if (release === undefined || (await isAnswering(path))) {
    release?.();
    throw new UserError(`another Ferrule is using the data folder ${path}. Stop it, or choose another with --data.`);
  }
  const { blocks, bsize } = statfsSync(nearest);
  return {
    path,
    fileSystemBytes: blocks * bsize,
    isInMemory: isInMemory(realpathSync(nearest)),
    release,
  };
}

/** The path itself, or else the nearest folder above it that exists. */
export function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

/** True on tmpfs, and on an overlay whose upper layer is tmpfs, which is how Raspberry Pi OS makes a disk read-only. */
export function isInMemory(path: string, depth = 0): boolean {
  const mounts = (readFact('/proc/self/mounts') ?? '').split('\n').map((line) => line.split(' '));
  const holds = (point = ''): boolean => `${path}/`.startsWith(`${point.replaceAll('\\040', ' ')}/`.replace('//', '/'));
  const [, , type, options] =
    mounts
      .filter(([, point]) => holds(point))
      .sort((a, b) => a[1].length - b[1].length)
      .at(-1) ?? [];
  const upper = type === 'overlay' ? /upperdir=([^,]+)/.exec(options)?.[1] : undefined;
  if (upper === undefined) return type === 'tmpfs' || type === 'ramfs';
  return upper.startsWith('/upper/') || (depth === 0 && isInMemory(upper, 1));
}
