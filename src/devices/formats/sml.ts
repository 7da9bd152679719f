/**
 * The Smart Message Language of German meters (BSI TR-03109-1, annex IVb). A file lies between two escape sequences, and
 * ends in a CRC. It holds messages, which are nested lists; a GetList response has the meter's values.
 */
import type { Decoder, DecoderHost, Format, Recognition } from '../decoder.ts';
import { obisCode, publishCosem, scaled, showOctets, type CosemValue } from './cosem.ts';
import { crc16, endsInX25 } from './crc16.ts';
import { Cursor, FrameError, integerIn } from './cursor.ts';
import { packetDecoder, type PacketKind, type Size } from './packets.ts';

const ESCAPE = '\x1b\x1b\x1b\x1b';
const START = Buffer.from(`${ESCAPE}\x01\x01\x01\x01`);
/** An escape sequence is followed by four bytes. For the end they are this one, the size of the padding, and the CRC. */
const END = 0x1a;
const SEQUENCE_BYTES = 8;
const MAX_FILE_BYTES = 8192;
const [OCTETS, BOOLEAN, SIGNED, UNSIGNED, LIST] = [0, 4, 5, 6, 7];
const GET_LIST_RESPONSE = 0x701n;

const KIND: PacketKind = { name: 'SML', firstByte: START[0], size: 256, measure };

/** Some of Holley's DTZ541 meters send CRC-16/KERMIT, high byte first, in place of the standard's X-25. */
function hasGoodCrc(file: Buffer): boolean {
  return endsInX25(file) || crc16(file.subarray(0, -2), 0, 0x8408) === file.readUInt16BE(file.length - 2);
}

function measure(input: Buffer): Size {
  const bytes = input.subarray(0, MAX_FILE_BYTES);
  if (START.indexOf(bytes.subarray(0, START.length)) !== 0) return 'bad';
  for (let at = bytes.indexOf(ESCAPE, START.length); at >= 0; at = bytes.indexOf(ESCAPE, at)) {
    const sequence = bytes.subarray(at, at + SEQUENCE_BYTES);
    const end = at + SEQUENCE_BYTES;
    if (end > bytes.length) break;
    if (sequence.equals(START)) return 'bad';
    if (sequence[4] === END) return hasGoodCrc(bytes.subarray(0, end)) ? end : 'bad';
    at += sequence.includes(ESCAPE, 4) ? SEQUENCE_BYTES : 1;
  }
  return bytes.length < MAX_FILE_BYTES ? 'incomplete' : 'bad';
}

/** An integer keeps its bytes, since one make of meter is wrong about their sign. */
type Element = Element[] | { type: number; bytes: Buffer };

function readElement(cursor: Cursor): Element {
  const start = cursor.at;
  let byte = cursor.byte();
  const type = (byte >> 4) & 7;
  let length = byte & 0x0f;
  while (byte & 0x80) {
    byte = cursor.byte();
    length = 16 * length + (byte & 0x0f);
  }
  if (type === LIST) return cursor.list(length, () => readElement(cursor));
  // The length counts its own bytes. It is zero in the mark that ends a message, and in padding.
  return { type, bytes: cursor.take(Math.max(0, length - (cursor.at - start))) };
}

const itemsOf = (element: Element | undefined): Element[] => (Array.isArray(element) ? element : []);

function bytesOf(element: Element | undefined, ...types: number[]): Buffer | undefined {
  if (element === undefined || Array.isArray(element)) return undefined;
  return types.includes(element.type) && element.bytes.length > 0 ? element.bytes : undefined;
}

function integerOf(
  element: Element | undefined,
  isSigned = bytesOf(element, SIGNED) !== undefined,
): bigint | undefined {
  const bytes = bytesOf(element, SIGNED, UNSIGNED);
  return bytes === undefined || bytes.length > 8 ? undefined : integerIn(bytes, isSigned);
}

/** DZG's DVS74 meters with these serial numbers send 327.68 W to 655.35 W as if it were negative. */
function hasSignFault(serverId: Buffer): boolean {
  if (serverId.length !== 10 || serverId.toString('latin1', 2, 5) !== 'DZG') return false;
  const millions = Math.floor(serverId.readUInt32BE(6) / 1e6);
  return (millions >= 42 && millions <= 48) || (millions >= 55 && millions <= 58);
}

function readEntry([name, , , unit, scaler, value]: Element[], serverId: Buffer): CosemValue[] {
  const codeBytes = bytesOf(name, OCTETS);
  if (codeBytes?.length !== 6) return [];
  const code = obisCode(codeBytes);
  const isMislabelled = code === '1-0:16.7.0' && (bytesOf(value, SIGNED)?.length ?? 4) <= 2 && hasSignFault(serverId);
  const integer = isMislabelled ? integerOf(value, false) : integerOf(value);
  if (integer !== undefined) {
    return [{ code, value: scaled(integer, Number(integerOf(scaler, true) ?? 0)), unit: Number(integerOf(unit) ?? 0) }];
  }
  const [octets, boolean] = [bytesOf(value, OCTETS), bytesOf(value, BOOLEAN)];
  if (boolean !== undefined) return [{ code, value: boolean[0] !== 0 }];
  return [{ code, value: octets === undefined ? null : showOctets(octets) }];
}

function readFile(file: Buffer): CosemValue[] {
  const escaped = file.toString('latin1', START.length, file.length - SEQUENCE_BYTES);
  const cursor = new Cursor(Buffer.from(escaped.replaceAll(ESCAPE + ESCAPE, ESCAPE), 'latin1'));
  const values: CosemValue[] = [];
  while (cursor.left > 0) {
    const [, , , body] = itemsOf(readElement(cursor));
    const [tag, response] = itemsOf(body);
    const [, server, , , entries] = itemsOf(response);
    const serverId = bytesOf(server, OCTETS);
    if (integerOf(tag) !== GET_LIST_RESPONSE || serverId === undefined) continue;
    values.push({ code: 'meter', value: showOctets(serverId) });
    values.push(...itemsOf(entries).flatMap((entry) => readEntry(itemsOf(entry), serverId)));
  }
  if (values.length === 0) throw new FrameError('no-value', 'a file holds no list of values');
  return values;
}

/** The start or end of a file, or two entries from its middle. */
function recognise(sample: Buffer): Recognition {
  const entries = sample.toString('latin1').match(/\x77\x07\x01\x00[^]{3}\xff/g) ?? [];
  return entries.length >= 2 || sample.includes(START) || sample.includes(`\0${ESCAPE}\x1a`) ? 'yes' : 'no';
}

function decoder(host: DecoderHost): Decoder {
  return packetDecoder(host, KIND, (file) => publishCosem(host, readFile(file)));
}

export const format: Format = { recognise, decoder };
