import { ByteBuilder } from '../../base/bytes.ts';
import { Frame, type FrameHandler, isKnownType, type Layout, readHeader, TEXT } from './frame.ts';

export interface StreamRules {
  readonly layout: Layout;
  /**
   * Whether bytes may be lost or changed. If so, a header that makes no sense is skipped a byte at a time. If not, a
   * frame that is too long ends the stream, since looking inside it would let a body pass for frames.
   */
  readonly isNoisy: boolean;
  maxBytes(): number;
}

/** Cuts a stream of bare frames. They are handled where they lie, unless a read ends inside one. */
export class StreamReader {
  private readonly waiting = new ByteBuilder();
  private readonly frame = new Frame();
  /** Set from a rejection to the next frame, so that a run of noise is counted once. */
  private isLost = false;

  constructor(
    private readonly rules: StreamRules,
    private readonly handler: FrameHandler,
  ) {}

  get isInsideFrame(): boolean {
    return this.waiting.length > 0;
  }

  push(bytes: Buffer, start: number, end: number): void {
    const { waiting } = this;
    if (waiting.length === 0) return waiting.append(bytes, this.split(bytes, start, end), end);
    waiting.append(bytes, start, end);
    const rest = this.split(waiting.bytes, 0, waiting.length);
    if (rest === waiting.length) return waiting.clear();
    if (rest > 0) waiting.bytes.copyWithin(0, rest, waiting.length);
    waiting.length -= rest;
  }

  /** The rest of the frame is not coming, so its length was false. Finds the frames that it had swallowed. */
  giveUp(): void {
    const { bytes, length } = this.waiting;
    for (let at = 0; at < length; at = this.split(bytes, at + 1, length)) {
      this.lose('bad-length', 'a frame is shorter than it says');
    }
    this.waiting.clear();
  }

  /** Hands over each whole frame, and returns where the rest starts. */
  private split(bytes: Buffer, at: number, end: number): number {
    const { frame, rules } = this;
    while (at < end) {
      if (this.isLost && !rules.isNoisy) return end;
      const hasHeader = readHeader(rules.layout, bytes, at, end, frame);
      if (
        rules.isNoisy &&
        !(isKnownType(bytes[at]) && (hasHeader ? isPlausible(frame) : this.mayBeHeader(bytes, at, end)))
      ) {
        this.lose('noise', `bytes on the line are not a frame. Is its layout "${rules.layout}", with no COBS?`);
        at++;
      } else if (hasHeader && frame.end - at > rules.maxBytes()) {
        this.lose('too-long', `a frame of ${frame.end - at} bytes is over the limit of ${rules.maxBytes()}`);
        at++;
      } else if (hasHeader && frame.end <= end) {
        this.isLost = false;
        at = frame.end;
        this.handler.onFrame(frame);
      } else {
        break;
      }
    }
    return at;
  }

  /** A v3 header can be long, and noise that starts like one must not hold up the frames behind it. */
  private mayBeHeader(bytes: Buffer, at: number, end: number): boolean {
    return this.rules.layout !== 'v3' || end - at < 2 || isText(bytes, at + 2, Math.min(end, at + 2 + bytes[at + 1]));
  }

  private lose(reason: string, detail: string): void {
    if (!this.isLost) this.handler.reject(reason, detail);
    this.isLost = true;
  }
}

function isPlausible({ format, bytes, idStart, idEnd }: Frame): boolean {
  return format <= TEXT && isText(bytes, idStart, idEnd);
}

function isText(bytes: Buffer, start: number, end: number): boolean {
  for (let i = start; i < end; i++) if (bytes[i] < 0x20) return false;
  return true;
}
