/** Binary frames that carry their length and a checksum. */
import { NO_BYTES, PARITY_ERROR } from '../../base/bytes.ts';
import type { WakePolicy } from '../../ring/layout.ts';
import type { Decoder, DecoderHost } from '../decoder.ts';
import { FrameError } from './cursor.ts';
import { QuietTimer } from './quiet.ts';

/** Longer than any pause within a frame, even on a link that stalls. */
const QUIET_MS = 2500;

export type Size = number | 'incomplete' | 'bad';

export interface PacketKind {
  readonly name: string;
  /** Absent if frames start in several ways. */
  readonly firstByte?: number;
  /** The size of a typical frame. */
  readonly size: number;
  /** Whether the frame that starts `bytes` may have no checksum, so that missing bytes would go unnoticed. */
  isUnchecked?(bytes: Buffer): boolean;
  /**
   * The size of the good frame at the start of `bytes`, if there is one. "incomplete" must have a bound. If the
   * input `isFinal`, no more bytes are expected.
   */
  measure(bytes: Buffer, isFinal: boolean): Size;
}

export function sumOf(bytes: Uint8Array): number {
  return bytes.reduce((sum, byte) => sum + byte, 0);
}

/**
 * Calls `onPacket` with each good frame and where it starts. Returns where the unused rest starts. A frame that was cut
 * short looks incomplete, and hides the frames after it unless the scan `isFinal`.
 */
function scan(
  kind: PacketKind,
  bytes: Buffer,
  isFinal: boolean,
  onPacket: (packet: Buffer, at: number) => void,
): number {
  let used = 0;
  for (let at = 0; at < bytes.length; at = Math.max(at + 1, used)) {
    if (kind.firstByte !== undefined && bytes[at] !== kind.firstByte) continue;
    const size = kind.measure(bytes.subarray(at), isFinal);
    if (size === 'incomplete' && !isFinal) return at;
    if (typeof size !== 'number') continue;
    used = at + size;
    onPacket(bytes.subarray(at, used), at);
  }
  return isFinal ? used : bytes.length;
}

export function findPackets(kind: PacketKind, bytes: Buffer): Buffer[] {
  const packets: Buffer[] = [];
  scan(kind, bytes, true, (packet) => packets.push(packet));
  return packets;
}

export function countPackets(kind: PacketKind, bytes: Buffer): number {
  return findPackets(kind, bytes).length;
}

/** The bytes are valid only during the call. A `FrameError` that it throws becomes a rejection. */
type OnPacket = (packet: Buffer, followsGap: boolean) => void;

class PacketDecoder implements Decoder {
  readonly wake: WakePolicy;
  private readonly quiet: QuietTimer;
  private rest = NO_BYTES;
  private isSkipping = false;
  /** Where in `rest` the bytes with a parity error are. Two of them can cancel out in a sum or an XOR. */
  private damaged: number[] = [];

  constructor(
    private readonly host: DecoderHost,
    private readonly kind: PacketKind,
    private readonly onPacket: OnPacket,
  ) {
    this.wake = { delimiters: [], length: kind.size, idleMs: 20 };
    this.quiet = new QuietTimer(host.clock, QUIET_MS, () => {
      this.read(this.rest, true);
      this.gap();
    });
  }

  push(input: Buffer, start: number, end: number, arrivalMs: number, isDamaged = false): void {
    if (isDamaged) this.damaged.push(this.rest.length);
    this.read(Buffer.concat([this.rest, input.subarray(start, end)]), false);
    if (this.rest.length > 0) this.quiet.onInput(arrivalMs);
  }

  /** A cut frame with no checksum is dropped, or the next frame's bytes would complete it. */
  gap(): void {
    if (this.kind.isUnchecked?.(this.rest) !== true) return;
    this.read(this.rest, true);
    if (this.rest.length > 0) this.skip();
    this.keep(this.rest, this.rest.length);
  }

  close(): void {
    this.quiet.cancel();
    this.read(this.rest, true);
    // A single byte may be the flag that ends one frame and starts the next.
    if (this.rest.length > 1) this.skip();
  }

  private read(bytes: Buffer, isFinal: boolean): void {
    let used = 0;
    const restStart = scan(this.kind, bytes, isFinal, (packet, at) => {
      if (at > used) this.skip();
      used = at + packet.length;
      if (this.damaged.some((place) => place >= at && place < used)) this.host.reject('parity', PARITY_ERROR);
      else this.deliver(packet);
    });
    if (restStart > used) this.skip();
    this.keep(bytes, restStart);
  }

  private keep(bytes: Buffer, start: number): void {
    this.rest = bytes.subarray(start);
    if (start > 0) this.damaged = this.damaged.map((place) => place - start).filter((place) => place >= 0);
  }

  private deliver(packet: Buffer): void {
    const followsGap = this.isSkipping;
    this.isSkipping = false;
    try {
      this.onPacket(packet, followsGap);
    } catch (error) {
      if (!(error instanceof FrameError)) throw error;
      this.host.reject(error.reason, `${this.kind.name}: ${error.message}`);
    }
  }

  private skip(): void {
    if (!this.isSkipping)
      this.host.reject('checksum', `some bytes are in no ${this.kind.name} frame with a good checksum`);
    this.isSkipping = true;
  }
}

/** Each stretch of bytes between good frames counts as one rejection. */
export function packetDecoder(host: DecoderHost, kind: PacketKind, onPacket: OnPacket): Decoder {
  return new PacketDecoder(host, kind, onPacket);
}
