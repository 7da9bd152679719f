import { ByteBuilder } from '../../base/bytes.ts';
import type { Decoder, DecoderHost } from '../decoder.ts';

/** What a port has sent while its format is unknown. It keeps the times and gaps, so that decoding it later loses nothing. */
export class Sample {
  private readonly kept = new ByteBuilder();
  private reads: { end: number; arrivalMs: number; followsGap: boolean; isDamaged: boolean }[] = [];
  private isGapNext = false;

  get length(): number {
    return this.kept.length;
  }

  /** A view, valid until the sample changes. */
  get bytes(): Buffer {
    return this.kept.bytes.subarray(0, this.kept.length);
  }

  add(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged: boolean): void {
    this.kept.append(bytes, start, end);
    this.reads.push({ end: this.kept.length, arrivalMs, followsGap: this.isGapNext, isDamaged });
    this.isGapNext = false;
  }

  gap(): void {
    this.isGapNext = true;
  }

  clear(): void {
    this.kept.clear();
    this.reads = [];
    this.isGapNext = false;
  }

  keepLast(count: number): void {
    const { kept } = this;
    const dropped = kept.length - count;
    if (dropped <= 0) return;
    kept.bytes.copyWithin(0, dropped, kept.length);
    kept.length = count;
    for (const read of this.reads) read.end -= dropped;
    this.reads = this.reads.filter(({ end }) => end > 0);
    this.reads[0].followsGap = true;
  }

  /** Gives the decoder all from `start` on, as it came. */
  replay(start: number, decoder: Pick<Decoder, 'push' | 'gap'>, host: DecoderHost): void {
    let readStart = 0;
    for (const { end, arrivalMs, followsGap, isDamaged } of this.reads) {
      if (followsGap && readStart >= start) decoder.gap?.();
      host.stamp(arrivalMs);
      if (end > start) decoder.push(this.kept.bytes, Math.max(start, readStart), end, arrivalMs, isDamaged);
      readStart = end;
    }
    if (this.isGapNext) decoder.gap?.();
  }
}
