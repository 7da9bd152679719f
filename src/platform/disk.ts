import { close, fdatasync, fsync, ftruncate, mkdir, open, read, readdirSync, rm, statSync, writev } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { Disk, DiskEntry, DiskFile } from '../base/disk.ts';
import { errorCode } from '../base/errors.ts';
import { unlessFails } from './facts.ts';
import type { Helper } from './helper.ts';

const fs = {
  close: promisify(close),
  fdatasync: promisify(fdatasync),
  fsync: promisify(fsync),
  ftruncate: promisify(ftruncate),
  mkdir: promisify(mkdir),
  open: promisify(open),
  read: promisify(read),
  rm: promisify(rm),
  writev: promisify(writev),
};

async function syncFolder(path: string): Promise<void> {
  const fd = await fs.open(path, 'r');
  await fs.fsync(fd).finally(() => close(fd, () => {}));
}

class SystemFile implements DiskFile {
  /** `unsyncedFolders` hold entries on the file's path that a power cut could still lose. */
  constructor(
    private readonly fd: number,
    private readonly helper: Helper | undefined,
    private unsyncedFolders: string[],
  ) {}

  async write(pieces: readonly Uint8Array[], position: number): Promise<number> {
    return (await fs.writev(this.fd, pieces, position)).bytesWritten;
  }

  async read(into: Uint8Array, position: number): Promise<number> {
    let total = 0;
    for (let count = -1; count !== 0 && total < into.length; total += count) {
      count = (await fs.read(this.fd, into, total, into.length - total, position + total)).bytesRead;
    }
    return total;
  }

  async sync(): Promise<void> {
    const syncs = [fs.fdatasync(this.fd), ...this.unsyncedFolders.map(syncFolder)];
    // A failure is reported only when none is under way, since the caller then closes the file.
    await Promise.allSettled(syncs);
    await Promise.all(syncs);
    this.unsyncedFolders = [];
  }

  evict(): void {
    this.helper?.evict(this.fd);
  }

  truncate(size: number): Promise<void> {
    return fs.ftruncate(this.fd, size);
  }

  close(): Promise<void> {
    return fs.close(this.fd);
  }
}

/** The real data folder. */
export class SystemDisk implements Disk {
  constructor(
    private readonly root: string,
    private readonly helper: Helper | undefined,
  ) {}

  /** Synchronous inside: it runs when a log is opened, and a thousand trips to the thread pool would take far longer. */
  async list(folder: string): Promise<DiskEntry[]> {
    const path = join(this.root, folder);
    try {
      // A file whose inode is damaged counts as empty.
      return readdirSync(path).map((name) => ({ name, size: unlessFails(() => statSync(join(path, name)).size) ?? 0 }));
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return [];
      throw error;
    }
  }

  async create(path: string): Promise<DiskFile> {
    const whole = join(this.root, path);
    const folders = [dirname(whole)];
    const create = (): Promise<number> => fs.open(whole, 'w', 0o640);
    const fd = await create().catch(async (error: unknown) => {
      if (errorCode(error) !== 'ENOENT') throw error;
      const firstMade = await fs.mkdir(folders[0], { recursive: true, mode: 0o750 });
      while (firstMade !== undefined && folders[0].length >= firstMade.length) folders.unshift(dirname(folders[0]));
      return create();
    });
    return new SystemFile(fd, this.helper, folders);
  }

  async open(path: string): Promise<DiskFile> {
    const whole = join(this.root, path);
    // The process that made the file may have died before it synced the folder.
    return new SystemFile(await fs.open(whole, 'r'), this.helper, [dirname(whole)]);
  }

  remove(path: string): Promise<void> {
    return fs.rm(join(this.root, path), { recursive: true, force: true });
  }
}
