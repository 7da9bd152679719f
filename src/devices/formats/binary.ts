/** Frames that the config declares: start bytes, a fixed or stated length, a checksum, and values at fixed places. */
import * as v from 'valibot';
import { NO_BYTES } from '../../base/bytes.ts';
import { integer, keyword, list, name, table, withChecks, type SettingsOf } from '../../base/settings.ts';
import type { Decoder, DecoderHost, Format } from '../decoder.ts';
import { bytes, lacksBaud } from '../settings.ts';
import { CHECKSUM_NAMES, CHECKSUMS } from './checksums.ts';
import { namedList, nameUnits } from './declared-fields.ts';
import { packetDecoder, type PacketKind, type Size } from './packets.ts';
import {
  byteOrder,
  decodeValue,
  NUMBER_BYTES,
  objectJson,
  VALUE_SETTINGS,
  valueProblems,
  type NumberType,
} from './typed-values.ts';

const MAX_FRAME_BYTES = 4096;

const place = integer(0, MAX_FRAME_BYTES);
const marker = v.pipe(
  bytes,
  v.transform((given) => Buffer.from(given)),
);

const value = table({
  ...VALUE_SETTINGS,
  at: place,
  type: v.optional(keyword([...(Object.keys(NUMBER_BYTES) as NumberType[]), 'string']), 'uint8'),
  order: v.optional(byteOrder),
});
type Value = v.InferOutput<typeof value>;

const FRAME_SETTINGS = {
  name: v.optional(name),
  start: marker,
  end: v.optional(marker),
  length: v.optional(integer(1, MAX_FRAME_BYTES)),
  length_at: v.optional(place),
  length_type: v.optional(keyword(['uint8', 'uint16']), 'uint8'),
  length_add: v.optional(place, 0),
  order: v.optional(byteOrder, 'abcd'),
  checksum: keyword(CHECKSUM_NAMES),
  checksum_from: v.optional(place, 0),
  checksum_order: v.optional(byteOrder),
  values: v.pipe(
    namedList(withChecks(value, (given) => valueProblems({ ...given, order: 'abcd' }))),
    v.nonEmpty('must not be empty'),
  ),
};
type Frame = SettingsOf<typeof FRAME_SETTINGS>;

const sizeOf = ({ type, length = 0 }: Value): number => (type === 'string' ? length : NUMBER_BYTES[type]);
/** The checksum and the end bytes. */
const trailerBytes = ({ checksum, end }: Frame): number => CHECKSUMS[checksum].size + (end?.length ?? 0);

function* frameProblems(frame: Frame): Iterable<string> {
  const { length, length_at, values } = frame;
  if ((length === undefined) === (length_at === undefined)) yield 'needs either length or length_at';
  if (length === undefined) return;
  const dataEnd = length - trailerBytes(frame);
  for (const one of values.filter((other) => other.at + sizeOf(other) > dataEnd)) {
    yield `has the value "${one.name}" past its last byte of data, which is at ${dataEnd - 1}. The first byte is at 0`;
  }
}

const settings = { frame: v.optional(list(withChecks(table(FRAME_SETTINGS), frameProblems)), []) };
type Settings = SettingsOf<typeof settings>;

function unsignedAt(bytes: Buffer, at: number, size: number, order: Frame['order']): number {
  return order === 'dcba' || order === 'badc' ? bytes.readUIntLE(at, size) : bytes.readUIntBE(at, size);
}

/** The size of the good frame at the start of `bytes`, if there is one. */
function measure(frame: Frame, bytes: Buffer): Size {
  const { start, end = NO_BYTES, length_at = 0, checksum_from, order } = frame;
  if (!bytes.subarray(0, start.length).equals(start.subarray(0, bytes.length))) return 'bad';
  const lengthBytes = NUMBER_BYTES[frame.length_type];
  if (frame.length === undefined && bytes.length < length_at + lengthBytes) return 'incomplete';
  const size = frame.length ?? unsignedAt(bytes, length_at, lengthBytes, order) + frame.length_add;
  const dataEnd = size - trailerBytes(frame);
  if (size > MAX_FRAME_BYTES || dataEnd < Math.max(start.length, checksum_from)) return 'bad';
  if (bytes.length < size) return 'incomplete';
  if (!bytes.subarray(size - end.length, size).equals(end)) return 'bad';
  const checksum = CHECKSUMS[frame.checksum];
  if (checksum.size === 0) return size;
  const given = unsignedAt(bytes, dataEnd, checksum.size, frame.checksum_order ?? checksum.order ?? order);
  return given === checksum.of(bytes.subarray(checksum_from, dataEnd)) ? size : 'bad';
}

/** A value that a short frame has no room for is left out. */
function publish(host: DecoderHost, frame: Frame, bytes: Buffer): void {
  const present = frame.values.filter((one) => one.at + sizeOf(one) <= bytes.length - trailerBytes(frame));
  if (present.length === 0) return host.reject('partial', 'a frame is too short for any of its values');
  const json = objectJson(
    present.map((one) => {
      const order = one.order ?? (one.type === 'string' ? 'abcd' : frame.order);
      return [one.name, decodeValue(bytes.subarray(one.at, one.at + sizeOf(one)), { ...one, order })];
    }),
  );
  host.json(json, 0, json.length, frame.name);
}

/** Where frames start alike, the first in the config that fits is taken. */
function decoder(host: DecoderHost<Settings>): Decoder {
  const frames = host.config.frame;
  const kind: PacketKind = {
    name: 'declared',
    size: 256,
    isUnchecked: () => frames.some(({ checksum }) => checksum === 'none'),
    measure(bytes, isFinal) {
      const sizes = frames.map((frame) => measure(frame, bytes));
      return sizes.find((size) => (isFinal ? typeof size === 'number' : size !== 'bad')) ?? 'bad';
    },
  };
  nameUnits(
    host,
    frames.map(({ name = '', values }) => ({ id: name, fields: values })),
  );
  return packetDecoder(host, kind, (packet) => {
    const frame = frames.find((one) => measure(one, packet) === packet.length);
    if (frame !== undefined) publish(host, frame, packet);
  });
}

export const format: Format<Settings> = {
  settings,
  isOpaque: true,
  *problems(device) {
    if (device.frame.length === 0) yield 'is binary, so it needs a [[device.frame]] table, or a profile';
    if (lacksBaud(device) && device.request === undefined) yield 'is binary, so it needs baud';
  },
  decoder,
};
