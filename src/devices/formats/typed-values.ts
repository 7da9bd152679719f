/** Values that a config declares in binary data: a Modbus register, or a place in a frame. */
import * as v from 'valibot';
import { integer, keyword, list, number, setting, text, type SettingsOf } from '../../base/settings.ts';
import { shortestDecimal } from '../../wire/float32.ts';

export const NUMBER_BYTES = {
  int8: 1,
  uint8: 1,
  int16: 2,
  uint16: 2,
  int32: 4,
  uint32: 4,
  float32: 4,
  int64: 8,
  uint64: 8,
  float64: 8,
} as const;
export type NumberType = keyof typeof NUMBER_BYTES;

/** The order on the wire of a value whose bytes are A, B, C, D from the most significant down. */
type ByteOrder = 'abcd' | 'cdab' | 'badc' | 'dcba';
const ORDERS: Readonly<Record<string, ByteOrder>> = {
  abcd: 'abcd',
  cdab: 'cdab',
  badc: 'badc',
  dcba: 'dcba',
  ab: 'abcd',
  ba: 'badc',
  abcdefgh: 'abcd',
  ghefcdab: 'cdab',
  badcfehg: 'badc',
  hgfedcba: 'dcba',
  big: 'abcd',
  little: 'dcba',
};
export const byteOrder = setting('one of "ABCD", "CDAB", "BADC", "DCBA"', (input) => {
  const word = String(input).replaceAll(' ', '').toLowerCase();
  return Object.hasOwn(ORDERS, word) ? ORDERS[word] : undefined;
});

/** A 64-bit marker is too large for a TOML number to hold exactly, and goes in quotes. */
const marker = setting('a number', (input): number | bigint | undefined => {
  if (typeof input === 'string' && /^(-?\d+|0x[\da-f]+)$/i.test(input)) return BigInt(input);
  return typeof input === 'number' ? input : undefined;
});

export const VALUE_SETTINGS = {
  name: text,
  length: v.optional(integer(1, 125)),
  bit: v.optional(integer(0, 63)),
  bits: v.optional(v.pipe(list(integer(0, 63)), v.length(2, 'must be the first and the last bit, such as [8, 15]'))),
  encoding: v.optional(keyword(['bcd', 'sign-magnitude'])),
  scale: v.optional(v.pipe(number, v.notValue(0, 'must not be zero')), 1),
  offset: v.optional(number, 0),
  units: v.optional(text),
  invalid: v.optional(list(marker), []),
};

export type TypedValue = SettingsOf<typeof VALUE_SETTINGS> & { type: NumberType | 'string' | 'bool'; order: ByteOrder };

export function* valueProblems({ type, length, bit, bits, encoding }: TypedValue): Iterable<string> {
  if (type === 'string' && length === undefined) yield 'is a string, so it needs length';
  if (type !== 'string' && length !== undefined) yield 'has length, which only type = "string" uses';
  if (bit !== undefined && bits !== undefined) yield 'has both bit and bits. Remove one';
  if ((bit ?? bits ?? encoding) === undefined) return;
  const size = Number(/int(\d+)/.exec(type)?.[1]);
  if (Number.isNaN(size)) yield 'has bit, bits or encoding, which only whole numbers can have';
  else if (Math.max(bit ?? 0, ...(bits ?? [])) >= size) yield `is ${type}, whose bits are 0 to ${size - 1}`;
}

/** Turns the wire's order into big-endian, or back. Returns a copy. */
export function reorder(bytes: Buffer, order: ByteOrder): Buffer {
  const copy = Buffer.from(bytes);
  if (order === 'dcba' || order === 'cdab') copy.reverse();
  return (order === 'badc' || order === 'cdab') && copy.length % 2 === 0 ? copy.swap16() : copy;
}

/** What a field of `size` bits stands for. Undefined for BCD with a digit above 9. */
function integerOf(field: bigint, size: number, { type, encoding }: TypedValue): bigint | undefined {
  if (encoding === 'bcd') return /^\d+$/.test(field.toString(16)) ? BigInt(field.toString(16)) : undefined;
  if (encoding === undefined) return type.startsWith('int') ? BigInt.asIntN(size, field) : field;
  const magnitude = BigInt.asUintN(size - 1, field);
  return magnitude === field ? magnitude : -magnitude;
}

/** Without binary noise. A sum is rounded by the size of its terms: 297.6 - 273.1 is 24.5. */
function scaled(value: number, scale: number, offset: number): number {
  const product = Number((value * scale).toPrecision(15));
  if (offset === 0) return product;
  const decimals = 13 - Math.floor(Math.log10(Math.max(Math.abs(product), Math.abs(offset))));
  return Number((product + offset).toFixed(Math.min(100, Math.max(0, decimals))));
}

/** The value as JSON, which keeps every digit of a 64-bit counter. `exponent` is a further scale, as a power of ten. */
export function decodeValue(wire: Buffer, spec: TypedValue, exponent = 0): string {
  const { type, order, bit, bits, offset, invalid } = spec;
  if (type === 'string') {
    const characters = reorder(wire, order === 'badc' || order === 'dcba' ? 'badc' : 'abcd');
    return JSON.stringify(characters.toString('latin1').split('\0')[0].trim());
  }
  const bytes = reorder(wire, order);
  const word = BigInt(`0x${bytes.toString('hex')}`);
  const lowest = Math.min(...(bits ?? [0]));
  const size = bits === undefined ? 8 * bytes.length : Math.max(...bits) - lowest + 1;
  const field = BigInt.asUintN(size, word >> BigInt(lowest));
  let value: number | bigint | undefined = integerOf(field, size, spec);
  if (type === 'float32') value = shortestDecimal(bytes.readFloatBE());
  if (type === 'float64') value = bytes.readDoubleBE();
  // Manuals give a marker either as a value, such as -1, or as its bits, such as 0xFFFF.
  // One that is too large for the field that `bits` picks is for the whole word.
  const isMarker = (one: number | bigint): boolean =>
    String(one) === String(value) || (word > 0n && String(one) === String(one < 2 ** size ? field : word));
  if (value === undefined || invalid.some(isMarker)) return 'null';
  if (bit !== undefined) return String(((word >> BigInt(bit)) & 1n) === 1n);
  const scale = spec.scale * 10 ** exponent;
  if (scale !== 1 || offset !== 0) return JSON.stringify(scaled(Number(value), scale, offset));
  return typeof value === 'bigint' ? String(value) : JSON.stringify(value);
}

/** An object from names and values that are JSON already. */
export function objectJson(fields: readonly (readonly [name: string, json: string])[]): Buffer {
  return Buffer.from(`{${fields.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join()}}`);
}
