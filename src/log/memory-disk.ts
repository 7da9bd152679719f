import { ByteBuilder } from '../base/bytes.ts';
import type { Disk, DiskEntry, DiskFile } from '../base/disk.ts';

class MemoryFile implements DiskFile {
  readonly contents = new ByteBuilder();

  /** Logs only append, so the position is always the end. */
  async write(pieces: readonly Uint8Array[], position: number): Promise<number> {
    for (const piece of pieces) this.contents.append(piece);
    return this.contents.length - position;
  }

  async read(into: Uint8Array, position: number): Promise<number> {
    // As a real disk would, it lets other work go on, so that a long replay holds up nothing.
    await new Promise(setImmediate);
    const { bytes, length } = this.contents;
    return position < length ? bytes.copy(into, 0, position, length) : 0;
  }

  async sync(): Promise<void> {}

  evict(): void {}

  async truncate(size: number): Promise<void> {
    this.contents.length = size;
  }

  async close(): Promise<void> {}
}

/** The disk of `storage.memory = true`: the same logs, which end with the process. The quota bounds it. */
export class MemoryDisk implements Disk {
  private readonly files = new Map<string, MemoryFile>();

  async list(folder: string): Promise<DiskEntry[]> {
    return [...this.files]
      .filter(([path]) => path.startsWith(`${folder}/`))
      .map(([path, file]) => ({ name: path.slice(folder.length + 1), size: file.contents.length }));
  }

  async create(path: string): Promise<DiskFile> {
    const file = new MemoryFile();
    this.files.set(path, file);
    return file;
  }

  async open(path: string): Promise<DiskFile> {
    const file = this.files.get(path);
    if (file === undefined) throw Object.assign(new Error(`${path} is gone`), { code: 'ENOENT' });
    return file;
  }

  async remove(path: string): Promise<void> {
    for (const other of this.files.keys()) if (other === path || other.startsWith(`${path}/`)) this.files.delete(other);
  }
}
