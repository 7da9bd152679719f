/** Consistent Overhead Byte Stuffing: a code byte n stands for n - 1 bytes and then a zero, or for 254 bytes if n is 255. */
import type { ByteSink } from '../../base/bytes.ts';

/** The most that `length` bytes can become, without the delimiter. */
export function cobsBound(length: number): number {
  return length + Math.floor(length / 254) + 1;
}

/** Appends `bytes[start..end)`, stuffed, and the 0x00 that ends it. */
export function encodeCobs(bytes: Uint8Array, start: number, end: number, out: ByteSink): void {
  out.reserve(cobsBound(end - start) + 1);
  const target = out.bytes;
  let codeAt = out.length;
  let at = codeAt + 1;
  for (let i = start; i < end; i++) {
    if (bytes[i] !== 0) target[at++] = bytes[i];
    if (bytes[i] === 0 || (at - codeAt === 255 && i + 1 < end)) {
      target[codeAt] = at - codeAt;
      codeAt = at++;
    }
  }
  target[codeAt] = at - codeAt;
  target[at] = 0;
  out.length = at + 1;
}

/** Appends what `bytes[start..end)`, which holds no zero, stands for. Returns false if it ends inside a block. */
export function decodeCobs(bytes: Uint8Array, start: number, end: number, out: ByteSink): boolean {
  out.reserve(end - start);
  const target = out.bytes;
  let at = out.length;
  for (let i = start; i < end;) {
    const code = bytes[i];
    const blockEnd = i++ + code;
    if (blockEnd > end) return false;
    while (i < blockEnd) target[at++] = bytes[i++];
    if (code < 255 && i < end) target[at++] = 0;
  }
  out.length = at;
  return true;
}
