import { ByteBuilder } from '../base/bytes.ts';
import type { WakePolicy } from '../ring/layout.ts';
import type { Decoder, DecoderHost } from './decoder.ts';

const LF = 0x0a;
const CR = 0x0d;

/** Cuts bytes into lines, at LF, CRLF or CR, and skips empty ones. Only a line that is split between reads is copied. */
export class LineDecoder implements Decoder {
  readonly wake: WakePolicy = { delimiters: [LF, CR], length: 0, idleMs: 250 };
  private readonly partial = new ByteBuilder();
  private isOverlong = false;

  /** The bytes given to `onLine` are valid only during the call. */
  constructor(
    private readonly host: DecoderHost,
    private readonly onLine: (bytes: Buffer, start: number, end: number) => void,
  ) {}

  push(bytes: Buffer, start: number, end: number): void {
    const { partial } = this;
    for (let at = start; at < end; at++) {
      const byte = bytes[at];
      if (byte > CR || (byte !== LF && byte !== CR)) continue;
      if (!this.fits(at - start)) {
        this.isOverlong = false;
      } else if (partial.length > 0) {
        partial.append(bytes, start, at);
        this.onLine(partial.bytes, 0, partial.length);
        partial.clear();
      } else if (at > start) {
        this.onLine(bytes, start, at);
      }
      start = at + 1;
    }
    if (start < end && this.fits(end - start)) partial.append(bytes, start, end);
  }

  private fits(count: number): boolean {
    const limit = this.host.limits.frame_size;
    if (!this.isOverlong && this.partial.length + count > limit) {
      this.isOverlong = true;
      this.partial.clear();
      this.host.reject('too-long', `a line is longer than limits.frame_size (${limit} bytes)`);
    }
    return !this.isOverlong;
  }
}
