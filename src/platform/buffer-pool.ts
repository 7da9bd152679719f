const MIN_BYTES = 1024;
const MAX_POOLED_BYTES = 512 * 1024;
const POOL_BYTES = 4 * 2 ** 20;

/** Output buffers in powers of two, lent for the length of a write. An idle connection holds none. */
export class BufferPool {
  private readonly free: Buffer[][] = Array.from({ length: 32 }, () => []);
  private freeBytes = 0;

  take(minBytes: number): Buffer {
    const power = 32 - Math.clz32(Math.max(minBytes, MIN_BYTES) - 1);
    const buffer = this.free[power].pop();
    if (buffer === undefined) return Buffer.allocUnsafeSlow(2 ** power);
    this.freeBytes -= buffer.length;
    return buffer;
  }

  give(buffer: Buffer): void {
    if (buffer.length < MIN_BYTES || buffer.length > MAX_POOLED_BYTES || this.freeBytes + buffer.length > POOL_BYTES)
      return;
    this.freeBytes += buffer.length;
    this.free[31 - Math.clz32(buffer.length)].push(buffer);
  }
}
