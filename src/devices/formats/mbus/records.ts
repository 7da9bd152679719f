/** The data records of a reply (EN 13757-3, 6). Each is a data information field, a value information field, and a value. */
import { shortestDecimal } from '../../../wire/float32.ts';
import { scaled, showOctets } from '../cosem.ts';
import { FrameError, integerIn, type Cursor } from '../cursor.ts';
import { isoTime } from '../meter-time.ts';
import { meaningOf, type Meaning } from './vif.ts';

const MAX_EXTENSIONS = 10;
const [VENDOR_DATA, MORE_RECORDS, FILLER] = [0x0f, 0x1f, 0x2f];
const PLAIN_TEXT = 0x7c;
/** The size of a value, by the low four bits of its data information field. */
const SIZES = [0, 1, 2, 3, 4, 4, 6, 8, 0, 1, 2, 3, 4, 0, 6];
const [REAL, FIRST_BCD, VARIABLE] = [5, 9, 13];
const FUNCTIONS = ['', '_max', '_min', '_in_error'];

export interface DataRecord {
  name: string;
  value: string | number | null;
  unit?: string;
}

/** `bytes` start with the most significant. */
export interface RawValue {
  coding: 'integer' | 'bcd' | 'negative bcd' | 'real' | 'octets';
  bytes: Buffer;
}

export const reversed = (bytes: Buffer): Buffer => Buffer.from(bytes).reverse();

/** The extensions that follow `field`, each announced by the top bit of the byte before. */
function readExtensions(cursor: Cursor, field: number): number[] {
  const codes: number[] = [];
  for (let byte = field; byte & 0x80; codes.push(byte & 0x7f)) {
    if (codes.length >= MAX_EXTENSIONS) throw new FrameError('malformed', 'a record has too many extensions');
    byte = cursor.byte();
  }
  return codes;
}

function readRaw(cursor: Cursor, type: number): RawValue {
  const take = (coding: RawValue['coding'], size: number): RawValue => ({ coding, bytes: reversed(cursor.take(size)) });
  if (type !== VARIABLE) return take(type === REAL ? 'real' : type >= FIRST_BCD ? 'bcd' : 'integer', SIZES[type]);
  const length = cursor.byte();
  if (length < 0xc0) return take('octets', length);
  if (length < 0xe0) return take(length < 0xd0 ? 'bcd' : 'negative bcd', length & 0x0f);
  if (length < 0xf0) return take(length <= 0xe8 ? 'integer' : 'octets', length & 0x0f);
  if (length <= 0xf4) return take('octets', 4 * (length - 0xec));
  throw new FrameError('malformed', 'a record has a reserved length');
}

/** Types G, F and I of annex A: a date, after the minute and hour, after the second. `bytes` are in the order sent. */
function dateIn(bytes: Buffer): string | undefined {
  const at = { 2: 0, 4: 2, 6: 3 }[bytes.length];
  if (at === undefined) return undefined;
  const year = (bytes[at] >> 5) | ((bytes[at + 1] >> 4) << 3);
  const date = [year + (year <= 80 ? 2000 : 1900), bytes[at + 1] & 0x0f, bytes[at] & 0x1f];
  if (year > 99) return undefined;
  if (at === 0) return isoTime(date)?.slice(0, 10);
  const isInvalid = (bytes[at - 2] & 0x80) !== 0;
  return isInvalid
    ? undefined
    : isoTime([...date, bytes[at - 1] & 0x1f, bytes[at - 2] & 0x3f, at === 3 ? bytes[0] & 0x3f : 0]);
}

/** Annex A: the most negative integer marks an error. In BCD, a first digit of F is a minus sign, and any other letter marks one. */
function numberIn({ coding, bytes }: RawValue, isSigned: boolean): bigint | number | undefined {
  if (coding === 'real') return shortestDecimal(bytes.readFloatBE());
  if (coding === 'integer') {
    const integer = integerIn(bytes, isSigned);
    return integer === -(1n << BigInt(8 * bytes.length - 1)) ? undefined : integer;
  }
  const digits = `${coding === 'negative bcd' ? 'f' : ''}${bytes.toString('hex')}`.replace(/^f/, '-');
  return /^-?\d+$/.test(digits) ? BigInt(digits) : undefined;
}

export function valueOf(raw: RawValue, { kind, exponent, factor }: Meaning): DataRecord['value'] {
  const { coding, bytes } = raw;
  if (kind === 'invalid' || bytes.length === 0) return null;
  if (coding === 'octets') return showOctets(bytes).trim();
  if (kind === 'date') return dateIn(reversed(bytes)) ?? null;
  if (kind === 'id') return coding === 'integer' ? String(integerIn(bytes, false)) : bytes.toString('hex');
  const number = numberIn(raw, kind === 'number');
  const value = number === undefined ? null : scaled(number, exponent);
  if (factor === 1) return value;
  return typeof value === 'number' ? Number((value * factor).toPrecision(12)) : null;
}

/** Storage 0 is the present value, and the others are earlier ones. A subunit is a part of the meter, such as a pulse input. */
function suffixOf(field: number, extensions: readonly number[]): string {
  const gather = (shift: number, bits: number): number =>
    extensions.reduceRight((sum, code) => sum * 2 ** bits + ((code >> shift) & (2 ** bits - 1)), 0);
  const numbered = { _t: gather(4, 2), _subunit: gather(6, 1), _storage: 2 * gather(0, 4) + ((field >> 6) & 1) };
  const parts = Object.entries(numbered).map(([word, number]) => (number === 0 ? '' : `${word}${number}`));
  return FUNCTIONS[(field >> 4) & 3] + parts.join('');
}

/** A meter's own text for what a value is, made into a field's name. */
function readLabel(cursor: Cursor): string {
  const text = reversed(cursor.take(cursor.byte())).toString('latin1');
  return (
    text
      .toLowerCase()
      .match(/[a-z\d]+/g)
      ?.join('_') ?? 'text'
  ).slice(0, 32);
}

function readRecord(cursor: Cursor, field: number): DataRecord {
  if ((field & 0x0f) === 0x0f) throw new FrameError('malformed', 'a record has a reserved type');
  const suffix = suffixOf(field, readExtensions(cursor, field));
  const vif = cursor.byte();
  const label = (vif & 0x7f) === PLAIN_TEXT ? readLabel(cursor) : undefined;
  const meaning = meaningOf([vif & 0x7f, ...readExtensions(cursor, vif)], label);
  return { name: meaning.name + suffix, value: valueOf(readRaw(cursor, field & 0x0f), meaning), unit: meaning.unit };
}

/** `hasMore` says that the meter has another telegram. */
export function readRecords(cursor: Cursor): { records: DataRecord[]; hasMore: boolean } {
  const records: DataRecord[] = [];
  while (cursor.left > 0) {
    const field = cursor.byte();
    if (field === VENDOR_DATA || field === MORE_RECORDS) {
      if (cursor.left > 0) records.push({ name: 'vendor_data', value: cursor.rest().toString('hex') });
      return { records, hasMore: field === MORE_RECORDS };
    }
    if (field !== FILLER) records.push(readRecord(cursor, field));
  }
  return { records, hasMore: false };
}
