/** The protocol level in CONNECT: MQTT 3.1, 3.1.1 and 5. */
export type Version = 3 | 4 | 5;

/** Packet types: the high four bits of the first byte. */
export const CONNECT = 1;
export const CONNACK = 2;
export const PUBLISH = 3;
export const PUBACK = 4;
export const PUBREC = 5;
export const PUBREL = 6;
export const PUBCOMP = 7;

/** MQTT 5's reason codes. */
export const MALFORMED_PACKET = 0x81;
export const PROTOCOL_ERROR = 0x82;
export const TOPIC_NAME_INVALID = 0x90;
export const TOPIC_ALIAS_INVALID = 0x94;
export const PACKET_TOO_LARGE = 0x95;

/** Something a peer did that ends its connection: MQTT 5's code for it, and words for the log. */
export class Violation {
  constructor(
    readonly code: number,
    readonly text: string,
  ) {}
}

export function malformed(text: string): Violation {
  return new Violation(MALFORMED_PACKET, `malformed packet: ${text}`);
}

export function varintBytes(value: number): number {
  return value < 0x80 ? 1 : value < 0x4000 ? 2 : value < 0x200000 ? 3 : 4;
}

/** Writes a Variable Byte Integer, and returns the index after it. */
export function writeVarint(value: number, bytes: Uint8Array, at: number): number {
  for (; value >= 0x80; value >>>= 7) bytes[at++] = value | 0x80;
  bytes[at] = value;
  return at + 1;
}

export const VARINT_CUT_SHORT = -1;
export const VARINT_MALFORMED = -2;

/** Reads a Variable Byte Integer. It must be in its shortest form [MQTT-1.5.5-1], so `varintBytes` gives its size. */
export function readVarint(bytes: Uint8Array, at: number, end: number): number {
  let value = 0;
  for (let shift = 0; shift < 28; shift += 7) {
    if (at >= end) return VARINT_CUT_SHORT;
    const byte = bytes[at++];
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return byte === 0 && shift > 0 ? VARINT_MALFORMED : value;
  }
  return VARINT_MALFORMED;
}
