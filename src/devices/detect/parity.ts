/**
 * Seven data bits and a parity bit take as long as eight data bits, so a port set to 8N1 reads them, with the parity in
 * the top bit. Checking and adding it here saves opening the port again.
 */
import { SUB } from '../../platform/error-marks.ts';

export type Parity = 'even' | 'odd';

function withParityBit(byte: number, parity: Parity): number {
  let folded = byte & 0x7f;
  folded ^= folded >> 4;
  folded ^= folded >> 2;
  folded ^= folded >> 1;
  return (byte & 0x7f) | (((folded & 1) ^ (parity === 'odd' ? 1 : 0)) << 7);
}

export function addParity(bytes: Uint8Array, parity: Parity): Buffer {
  return Buffer.from(Uint8Array.from(bytes, (byte) => withParityBit(byte, parity)).buffer);
}

/** A byte with the wrong parity becomes SUB, which spoils its line. */
export function removeParity(bytes: Uint8Array, parity: Parity): Buffer {
  const plain = Buffer.allocUnsafe(bytes.length);
  for (let i = 0; i < bytes.length; i++)
    plain[i] = withParityBit(bytes[i], parity) === bytes[i] ? bytes[i] & 0x7f : SUB;
  return plain;
}

/** For formats that are always ASCII, whose top bits can only be even parity. `bytes` has a character for each byte. */
export function sevenBitText(bytes: string): string {
  return /[\x80-\xff]/.test(bytes) ? removeParity(Buffer.from(bytes, 'latin1'), 'even').toString('latin1') : bytes;
}
