import { ByteBuilder, PARITY_ERROR, sameBytes } from '../../base/bytes.ts';
import { CR, LF } from '../../base/line-splitter.ts';
import type { WakePolicy } from '../../ring/layout.ts';
import type { DecoderHost } from '../decoder.ts';
import { QuietTimer } from './quiet.ts';

/** Bytes with no delimiter among them are looked at after this many, or this much silence: they may be noise. */
const [UNENDED_BYTES, UNENDED_MS] = [256, 100];
/** However many lines come, they wake the event loop at most 50 times a second. */
const WAKE_DELAY_MS = 20;

/** What ends a frame: whichever of these comes first. */
export interface FrameRule {
  /** "line" is LF, CRLF or CR. */
  delimiter?: Buffer | 'line';
  length?: number;
  idleMs?: number;
}

/** `bytes[start..end)` is valid only during the call. A frame that `mayBeCut` follows a gap, and may lack its start. */
export type OnFrame = (bytes: Buffer, start: number, end: number, mayBeCut: boolean) => void;

/** Cuts bytes into frames, and skips empty ones. A line is copied only if it is split between reads. */
export class Framer {
  readonly wake: WakePolicy;
  private readonly partial = new ByteBuilder();
  private readonly quiet: QuietTimer | undefined;
  private isOverlong = false;
  private isDamaged = false;
  private mayBeCut = false;
  private lastInputMs = 0;

  constructor(
    private readonly host: DecoderHost,
    private readonly rule: FrameRule,
    private readonly onFrame: OnFrame,
  ) {
    const { delimiter, length, idleMs } = rule;
    const delimiters = delimiter === 'line' ? [LF, CR] : [...(delimiter?.subarray(-1) ?? [])];
    // An idle gap shows only if each read comes with its own time.
    this.wake =
      idleMs === undefined && length === undefined
        ? { delimiters, length: UNENDED_BYTES, idleMs: UNENDED_MS, delayMs: WAKE_DELAY_MS }
        : { delimiters, length: 1, idleMs: UNENDED_MS };
    if (idleMs !== undefined) this.quiet = new QuietTimer(host.clock, idleMs, () => this.endAtSilence());
  }

  push(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged = false): void {
    if (this.quiet !== undefined) this.noteArrival(this.quiet, arrivalMs);
    this.isDamaged ||= isDamaged;
    if (this.rule.delimiter === 'line') this.pushLines(bytes, start, end);
    else for (let at = start; at < end; at++) this.pushByte(bytes[at]);
  }

  gap(): void {
    this.partial.clear();
    this.isDamaged = false;
    this.mayBeCut = true;
  }

  close(): void {
    this.quiet?.cancel();
    this.dropPartial();
  }

  /** The rest of the frame under way will not come, so the next byte starts a new frame. */
  dropPartial(): void {
    if (this.partial.length > 0) this.host.reject('partial', 'the input ended in the middle of a frame');
    this.partial.clear();
    this.isOverlong = this.isDamaged = false;
  }

  private pushLines(bytes: Buffer, start: number, end: number): void {
    const { partial } = this;
    for (let at = start; at < end; at++) {
      const byte = bytes[at];
      if (byte > CR || (byte !== LF && byte !== CR)) continue;
      if (this.fits(at - start) && partial.length === 0) {
        if (at > start) this.onFrame(bytes, start, at, this.mayBeCut);
        this.mayBeCut = false;
      } else {
        if (!this.isOverlong) partial.append(bytes, start, at);
        this.endFrame();
      }
      start = at + 1;
    }
    if (start < end && this.fits(end - start)) partial.append(bytes, start, end);
  }

  private pushByte(byte: number): void {
    const { partial } = this;
    const { delimiter, length } = this.rule;
    partial.reserve(1);
    partial.bytes[partial.length++] = byte;
    const size = delimiter instanceof Buffer ? delimiter.length : 0;
    const from = partial.length - size;
    if (delimiter instanceof Buffer && from >= 0 && sameBytes(delimiter, partial.bytes, from, partial.length)) {
      partial.length = from;
      this.endFrame();
    } else if (partial.length === length && !this.isOverlong) {
      this.endFrame();
    } else if (from >= this.host.limits.frame_size + (size === 0 ? 1 : 0)) {
      // What may be the start of a delimiter is kept.
      partial.bytes.copyWithin(0, from, partial.length);
      partial.length = size;
      this.onOverlong();
    }
  }

  private noteArrival(quiet: QuietTimer, arrivalMs: number): void {
    if (this.partial.length > 0 && arrivalMs - this.lastInputMs >= (this.rule.idleMs ?? Infinity)) {
      this.endAtSilence();
      this.host.stamp(arrivalMs);
    }
    this.lastInputMs = arrivalMs;
    quiet.onInput(arrivalMs);
  }

  private endAtSilence(): void {
    const { partial, host, rule } = this;
    if (rule.length !== undefined && partial.length > 0) {
      host.reject('partial', `the line went quiet after ${partial.length} bytes of ${rule.length}`);
      partial.clear();
    }
    host.stamp(this.lastInputMs);
    this.endFrame();
  }

  private endFrame(): void {
    const { partial } = this;
    if (this.isDamaged) this.host.reject('parity', PARITY_ERROR);
    else if (partial.length > 0 && !this.isOverlong) this.onFrame(partial.bytes, 0, partial.length, this.mayBeCut);
    partial.clear();
    this.isOverlong = this.isDamaged = this.mayBeCut = false;
  }

  private fits(count: number): boolean {
    if (this.partial.length + count > this.host.limits.frame_size) {
      this.partial.clear();
      this.onOverlong();
    }
    return !this.isOverlong;
  }

  private onOverlong(): void {
    if (this.isOverlong) return;
    this.isOverlong = true;
    const limit = this.host.limits.frame_size;
    this.host.reject('too-long', `a frame is longer than limits.frame_size (${limit} bytes). Check the line ending`);
  }
}
