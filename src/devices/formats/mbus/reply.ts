/** A meter's reply: a header that names the meter, and its records (EN 13757-3, 5). */
import { Cursor, FrameError } from '../cursor.ts';
import type { LongFrame } from './frames.ts';
import { readRecords, reversed, valueOf, type DataRecord } from './records.ts';
import { unscaled, type Meaning } from './vif.ts';

/** The CI fields of a reply. */
const [APPLICATION_ERROR, VARIABLE_DATA, FIXED_DATA] = [0x70, 0x72, 0x73];

// prettier-ignore
const MEDIA: Readonly<Record<number, string | undefined>> = {
  0: 'other', 1: 'oil', 2: 'electricity', 3: 'gas', 4: 'heat', 5: 'steam', 6: 'warm water', 7: 'water',
  8: 'heat cost allocator', 9: 'compressed air', 10: 'cooling', 11: 'cooling', 12: 'heat', 13: 'heat and cooling',
  14: 'bus component', 21: 'hot water', 22: 'cold water', 23: 'water', 24: 'pressure', 26: 'smoke detector', 27: 'room sensor',
};

// prettier-ignore
const ERRORS = [
  'an error', 'an unknown CI field', 'a request that is too long', 'too many records', 'a record that ends early',
  'too many extensions', 'too many extensions', 'an error', 'that it is busy', 'that it has been read too often',
];

export interface Reply {
  header: { id: string; manufacturer?: string; medium: string; status: number };
  /** As `selectRequest` takes it. */
  secondary: string;
  records: DataRecord[];
  hasMore: boolean;
}

const mediumOf = (code: number): string => MEDIA[code] ?? `medium ${code}`;

function readVariable(cursor: Cursor): Reply {
  const id = reversed(cursor.take(4)).toString('hex');
  const header = cursor.take(8);
  const [, , , medium, , status, , configuration] = header;
  // Three letters of five bits each.
  const letters = [10, 5, 0].map((shift) => 64 + ((header.readUInt16LE() >> shift) & 31));
  // Older meters put anything in the configuration field, so the fillers that start decrypted data settle it.
  const isEncrypted =
    [5, 7].includes(configuration & 0x1f) && cursor.left >= 16 && cursor.peek(2).readUInt16LE() !== 0x2f2f;
  if (isEncrypted) throw new FrameError('unsupported', `meter ${id} encrypts its values`);
  return {
    header: { id, manufacturer: String.fromCharCode(...letters), medium: mediumOf(medium), status },
    secondary: id + header.toString('hex', 0, 4),
    ...readRecords(cursor),
  };
}

/** Each row is nine codes that rise by tens. */
const FIXED_UNITS: readonly (readonly [first: number, meaning: Meaning])[] = [
  [0x02, { ...unscaled('energy'), unit: 'Wh' }],
  [0x0b, { ...unscaled('energy'), unit: 'J', exponent: 3 }],
  [0x14, { ...unscaled('power'), unit: 'W' }],
  [0x1d, { ...unscaled('power'), unit: 'W', exponent: 3, factor: 1 / 3600 }],
  [0x26, { ...unscaled('volume'), unit: 'm³', exponent: -6 }],
  [0x2f, { ...unscaled('flow'), unit: 'm³/h', exponent: -6 }],
];
const SAME_BUT_STORED = 0x3e;
/** Bits of the status byte. */
const [BINARY_COUNTERS, STORED_COUNTERS] = [0x01, 0x02];
/** A meter with one of these medium codes sends the high byte first ("mode 2" in EN 1434-3). Each maps to its usual code. */
const MODE_2_MEDIA: Readonly<Record<number, number | undefined>> = { 10: 3, 11: 4, 12: 6, 13: 7, 14: 8 };

function fixedMeaning(code: number): Meaning {
  const [first, meaning] = FIXED_UNITS.find(([start]) => code >= start && code < start + 9) ?? [
    code,
    unscaled('count'),
  ];
  return { ...meaning, exponent: meaning.exponent + code - first };
}

/** The oldest meters send two counters. Each has a byte of six bits for its unit, and two for the medium. */
function readFixed(cursor: Cursor): Reply {
  const [, , , , , status, first, second] = cursor.peek(8);
  const mediumCode = (first >> 6) | ((second >> 6) << 2);
  const takeNumber = (): Buffer => (mediumCode in MODE_2_MEDIA ? cursor.take(4) : reversed(cursor.take(4)));
  const id = takeNumber().toString('hex');
  cursor.take(4);
  const coding = status & BINARY_COUNTERS ? 'integer' : 'bcd';
  const records = [first & 0x3f, second & 0x3f].map((code) => {
    const meaning = fixedMeaning(code === SAME_BUT_STORED ? first & 0x3f : code);
    const isStored = code === SAME_BUT_STORED || (status & STORED_COUNTERS) !== 0;
    const value = valueOf({ coding, bytes: takeNumber() }, meaning);
    return { name: meaning.name + (isStored ? '_storage1' : ''), value, unit: meaning.unit };
  });
  const medium = mediumOf(MODE_2_MEDIA[mediumCode] ?? mediumCode);
  return { header: { id, medium, status }, secondary: `${id}ffffffff`, records, hasMore: false };
}

export function readReply({ ci, data }: LongFrame): Reply {
  if (ci === VARIABLE_DATA) return readVariable(new Cursor(data));
  if (ci === FIXED_DATA) return readFixed(new Cursor(data));
  if (ci === APPLICATION_ERROR) throw new FrameError('refused', `the meter reports ${ERRORS[data[0]] ?? ERRORS[0]}`);
  throw new FrameError('unsupported', `a reply has the CI field 0x${ci.toString(16)}, which is not supported`);
}
