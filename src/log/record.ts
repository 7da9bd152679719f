/**
 * The frame around everything that is stored. Integers are little-endian.
 *
 *   0        4            8      9      10           16            22
 *   │ CRC-32 │ length u32 │ 0xFE │ kind │ offset u48 │ wall ms u48 │ body …
 *
 * The length counts the whole record, and the CRC covers all that follows it. The CRC is seeded with the log's salt, so
 * that a payload which looks like a record cannot pass for one when recovery searches through damage.
 */
import { crc32 } from './crc32.ts';

export const HEADER_BYTES = 22;
const MARK = 0xfe;

export const MESSAGE = 1;
/** A CBOR value. Its offset is that of the next message. */
export const STATE = 2;

/** Memory that holds records. */
export class Page {
  readonly bytes: Buffer;
  readonly view: DataView;

  /** Takes a size, or the memory of a page that is no longer used. */
  constructor(memory: number | Buffer) {
    this.bytes = typeof memory === 'number' ? Buffer.allocUnsafeSlow(memory) : memory;
    this.view = new DataView(this.bytes.buffer, this.bytes.byteOffset, this.bytes.length);
  }
}

export function setUint48(view: DataView, at: number, value: number): void {
  view.setUint32(at, value, true);
  view.setUint16(at + 4, value / 2 ** 32, true);
}

export function getUint48(view: DataView, at: number): number {
  const high = view.getUint16(at + 4, true);
  return high === 0 ? view.getUint32(at, true) : view.getUint32(at, true) + high * 2 ** 32;
}

export const recordLength = (page: Page, at: number): number => page.view.getUint32(at + 4, true);
export const recordKind = (page: Page, at: number): number => page.bytes[at + 9];
export const recordOffset = (page: Page, at: number): number => getUint48(page.view, at + 10);
export const recordWallMs = (page: Page, at: number): number => getUint48(page.view, at + 16);

/** The same into a field, where a number of this size need not be boxed, as one that is returned must be. */
export function readWallMs({ view }: Page, at: number, into: { wallMs: number }): void {
  into.wallMs = view.getUint32(at + 16, true) + view.getUint16(at + 20, true) * 2 ** 32;
}

export function writeHeader(page: Page, at: number, kind: number, offset: number, wallMs: number): void {
  page.bytes[at + 8] = MARK;
  page.bytes[at + 9] = kind;
  setUint48(page.view, at + 10, offset);
  setUint48(page.view, at + 16, wallMs);
}

/** Finishes a record whose header and body have been written. */
export function seal({ view }: Page, at: number, length: number, salt: number): void {
  view.setUint32(at + 4, length, true);
  view.setInt32(at, crc32(view, at + 4, at + length, salt), true);
}

/** Whether the header at `at` could start a record that has `roomBytes` to lie in. */
export function isPlausible(page: Page, at: number, roomBytes: number): boolean {
  return page.bytes[at + 8] === MARK && recordLength(page, at) >= HEADER_BYTES && recordLength(page, at) <= roomBytes;
}

export function isIntact(page: Page, at: number, salt: number): boolean {
  return page.view.getInt32(at, true) === crc32(page.view, at + 4, at + recordLength(page, at), salt);
}
