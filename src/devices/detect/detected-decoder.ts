import type { Decoder, DecoderHost } from '../decoder.ts';
import { loadFormat, withDefaults } from '../formats/table.ts';
import type { Match } from './classifier.ts';
import { removeParity } from './parity.ts';

/** The decoder of a format that was detected, wrapped to tell whether its input still gives output. */
export class DetectedDecoder {
  readonly decoder: Decoder;
  private hasOutput = false;

  constructor(
    readonly match: Match,
    host: DecoderHost,
  ) {
    const { live } = host;
    const noted =
      <Args extends unknown[], Result>(output: (...args: Args) => Result) =>
      (...args: Args): Result => {
        this.hasOutput = true;
        return output(...args);
      };
    this.decoder = loadFormat(match.format).decoder({
      ...host,
      config: withDefaults(host.config, match.format),
      live: live && { ...live, push: noted(live.push.bind(live)) },
      // Spelled out, since it is called for each line of JSON.
      json: (bytes, start, end, id) => {
        this.hasOutput = true;
        host.json(bytes, start, end, id);
      },
      value: noted(host.value.bind(host)),
      binary: noted(host.binary.bind(host)),
      log: noted(host.log.bind(host)),
    });
  }

  get format(): string {
    return this.decoder.format ?? this.match.format;
  }

  /** Returns whether the decoder has given output since the last call. */
  push(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged?: boolean): boolean {
    const { parity } = this.match;
    if (parity === undefined) this.decoder.push(bytes, start, end, arrivalMs, isDamaged);
    else this.decoder.push(removeParity(bytes.subarray(start, end), parity), 0, end - start, arrivalMs, isDamaged);
    const { hasOutput } = this;
    this.hasOutput = false;
    return hasOutput;
  }

  gap(): void {
    this.decoder.gap?.();
  }
}
