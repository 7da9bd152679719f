/** MQTT packets built byte by byte, so that a test can make ones that no library would. */

/** Numbers are bytes, strings are MQTT strings, and Buffers and arrays are taken as they are. */
export function bytesOf(...parts) {
  const piece = (part) => {
    if (typeof part === 'number') return Buffer.of(part);
    if (typeof part === 'string') return prefixed(Buffer.from(part));
    return Array.isArray(part) ? bytesOf(...part) : part;
  };
  return Buffer.concat(parts.map(piece));
}

export const u16 = (value) => [value >> 8, value & 255];
export const u32 = (value) => [u16(value >>> 16), u16(value & 0xffff)];
export const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, varint(value >>> 7)]);
/** Bytes after their length. */
export const prefixed = (...parts) => bytesOf(u16(bytesOf(parts).length), parts);
/** MQTT 5 properties after their length. */
export const properties = (...parts) => bytesOf(varint(bytesOf(parts).length), parts);
export const packet = (first, ...parts) => bytesOf(first, properties(parts));
