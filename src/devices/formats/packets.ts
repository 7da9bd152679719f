/** Short binary frames that start with a fixed byte and carry a checksum. */
import { NO_BYTES } from '../../base/bytes.ts';
import type { Decoder, DecoderHost } from '../decoder.ts';

export interface PacketKind {
  readonly name: string;
  readonly firstByte: number;
  /** The size of a typical frame. */
  readonly size: number;
  /** The size of the good frame at the start of `bytes`, if there is one. */
  measure(bytes: Buffer): number | 'incomplete' | 'bad';
}

export function sumOf(bytes: Uint8Array): number {
  return bytes.reduce((sum, byte) => sum + byte, 0);
}

/** Calls `onPacket` with each good frame and where it starts. Returns where the unused rest starts. */
function scan(kind: PacketKind, bytes: Buffer, onPacket: (packet: Buffer, start: number) => void): number {
  for (let at = bytes.indexOf(kind.firstByte); at >= 0; at = bytes.indexOf(kind.firstByte, at)) {
    const size = kind.measure(bytes.subarray(at));
    if (size === 'incomplete') return at;
    if (size !== 'bad') onPacket(bytes.subarray(at, at + size), at);
    at += size === 'bad' ? 1 : size;
  }
  return bytes.length;
}

export function countPackets(kind: PacketKind, bytes: Buffer): number {
  let count = 0;
  scan(kind, bytes, () => count++);
  return count;
}

/** Each stretch of bytes between good frames counts as one rejection. `onPacket`'s bytes are valid only during the call. */
export function packetDecoder(host: DecoderHost, kind: PacketKind, onPacket: (packet: Buffer) => void): Decoder {
  let rest = NO_BYTES;
  let isSkipping = false;
  const skip = (): void => {
    if (!isSkipping) host.reject('checksum', `some bytes are not a ${kind.name} frame with a good checksum`);
    isSkipping = true;
  };
  return {
    wake: { delimiters: [], length: kind.size, idleMs: 20 },
    push(input, start, end) {
      const bytes = Buffer.concat([rest, input.subarray(start, end)]);
      let used = 0;
      const restStart = scan(kind, bytes, (packet, at) => {
        if (at > used) skip();
        isSkipping = false;
        used = at + packet.length;
        onPacket(packet);
      });
      if (restStart > used) skip();
      rest = bytes.subarray(restStart);
    },
  };
}
