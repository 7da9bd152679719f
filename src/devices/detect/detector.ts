import { existsSync, realpathSync } from 'node:fs';
import type { Timer } from '../../base/clock.ts';
import { CR, LF } from '../../base/line-splitter.ts';
import type { WakePolicy } from '../../ring/layout.ts';
import { checkJson } from '../../wire/json.ts';
import type { Decoder, DecoderHost } from '../decoder.ts';
import { afterInput } from '../formats/quiet.ts';
import { loadFormat, withDefaults } from '../formats/table.ts';
import type { TextSettings } from '../formats/text/config.ts';
import { lacksBaud, type DeviceConfig } from '../settings.ts';
import { BaudSearch, BOOTLOADER_RATES, RATES, SLOWEST_RATE } from './baud-search.ts';
import type { FormatClassifier, Match, Classification } from './classifier.ts';
import { DetectedDecoder } from './detected-decoder.ts';
import { removeParity } from './parity.ts';
import { Sample } from './sample.ts';

/** The sample is classified this soon after bytes arrive, and again at the end of each window. */
const CLASSIFY_DELAY_MS = 40;
const WINDOW_MS = 600;
/** How much a window counts against the baud rate. The first rate has twice the limit, since boards boot with noise. */
const PENALTIES: Readonly<Record<Exclude<Classification, Match>, number>> = {
  framed: 0,
  lines: 0,
  unfinished: 1,
  noise: 2,
};
const MAX_PENALTY = 2;
const MAX_FRAMED_WINDOWS = 5;
const MAX_SAMPLE_BYTES = 8192;
/** Input that gives no output for this long is classified again. */
const RECLASSIFY_AFTER_MS = 2000;
/** Text may be only a banner, so a format with a checksum can take over within this many bytes. */
const BANNER_BYTES = 4096;
const WHILE_LISTENING: WakePolicy = { delimiters: [0x0a, 0x0d], length: 256, idleMs: 20 };

/** The port, as far as detection is concerned. A recording has none. */
export interface DetectedPort {
  /** The rate that the port was opened at, and how to change it, if the rate is to be found. */
  readonly tuning?: {
    baud: number;
    rates: readonly number[];
    isRemembered: boolean;
    setBaud(baud: number): Promise<void>;
  };
  /** Called when `found` comes or goes, before the readings that it gives. */
  onChange(): void;
}

/** Finds a port's format and baud rate by listening, then decodes all input, the sample included. It writes nothing. */
export class Detector implements Decoder {
  found: DetectedDecoder | undefined;
  /** Input has arrived, and every baud rate and format has been tried on it. */
  private detectionFailed = false;
  /** Text with no line end has arrived, which is the likeliest cause if detection fails. */
  private hasTextWithoutLineEnd = false;
  private hasInput = false;
  private readonly sample = new Sample();
  private readonly search: BaudSearch | undefined;
  private classifier: FormatClassifier | undefined;
  private classifyTimer: Timer | undefined;
  private windowTimer: Timer | undefined;
  private windows = 0;
  private penalty = 0;
  private bannerBytes = 0;
  /** Since when input has given no output. */
  private noOutputSinceMs = Infinity;

  constructor(
    private readonly host: DecoderHost,
    private readonly port?: DetectedPort,
  ) {
    const tuning = port?.tuning;
    const onLeave = (isRoundOver: boolean): void => {
      if (isRoundOver) this.onDetectionFailed();
      this.resetSample();
      this.sample.gap();
    };
    this.search =
      tuning && new BaudSearch(host.clock, tuning.baud, tuning.rates, (baud) => tuning.setBaud(baud), onLeave);
  }

  get wake(): WakePolicy {
    const { found, windowTimer, windows } = this;
    return found === undefined || windowTimer !== undefined || windows > 0 ? WHILE_LISTENING : found.decoder.wake;
  }

  get format(): string {
    return this.found?.format ?? this.host.config.format;
  }

  get baud(): number | undefined {
    return this.search?.baud;
  }

  get problem(): string | undefined {
    const { format, baud } = this.host.config;
    if (this.found !== undefined) return this.found.decoder.problem;
    if (!this.hasInput) return 'silent: nothing has come yet. A device that speaks only when asked needs request';
    if (!this.detectionFailed) return `listening at ${this.baud ?? baud} baud`;
    if (this.hasTextWithoutLineEnd) return 'not understood: its text has no line ends. Set idle_gap or delimiter';
    const where = this.search === undefined ? `${baud} baud` : 'any usual baud rate';
    const what = format === 'auto' ? 'no known format' : `nothing in the format "${format}"`;
    return `not understood: ${what} at ${where}. Check the wiring, baud and format`;
  }

  get command(): Decoder['command'] {
    const decoder = this.found?.decoder;
    return decoder?.command?.bind(decoder);
  }

  push(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged = false): void {
    const { found, sample } = this;
    this.hasInput = true;
    if (found === undefined) return this.listen(bytes, start, end, arrivalMs, isDamaged);
    if (this.bannerBytes > 0) {
      this.bannerBytes -= end - start;
      sample.keepLast(1024);
      sample.add(bytes, start, end, arrivalMs, isDamaged);
      const { parity } = found.match;
      const framed = this.classifier?.findFramed(
        parity === undefined ? sample.bytes : removeParity(sample.bytes, parity),
      );
      if (typeof framed === 'object') return this.useFormat({ ...framed, parity });
      if (this.bannerBytes <= 0) sample.clear();
    }
    if (found.push(bytes, start, end, arrivalMs, isDamaged)) {
      if (arrivalMs - this.noOutputSinceMs >= RECLASSIFY_AFTER_MS) this.resetSample();
      this.noOutputSinceMs = Infinity;
    } else if (arrivalMs - this.noOutputSinceMs >= RECLASSIFY_AFTER_MS) {
      if (this.bannerBytes > 0) this.resetSample();
      this.listen(bytes, start, end, arrivalMs, isDamaged);
    } else {
      this.noOutputSinceMs = Math.min(this.noOutputSinceMs, arrivalMs);
    }
  }

  /** Assumes this format for a port that has sent nothing. Input in another format starts detection again. */
  assumeFormat(format: string): void {
    if (!this.hasInput) this.useFormat({ format, start: 0 });
  }

  gap(): void {
    if (this.found === undefined) this.sample.gap();
    else this.found.decoder.gap?.();
  }

  close(): void {
    if (this.found === undefined && this.sample.length > 0) this.classify(true, true);
    if (this.found === undefined && this.sample.length > 0) this.rejectSample();
    this.found?.decoder.close?.();
    this.resetSample();
    this.search?.settle();
  }

  private listen(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged: boolean): void {
    const { sample, search } = this;
    const { clock } = this.host;
    if (search?.isChanging === true) return;
    search?.onInput(arrivalMs);
    sample.add(bytes, start, end, arrivalMs, isDamaged);
    this.windowTimer ??= afterInput(clock, WINDOW_MS, () => this.endWindow());
    if (this.classifier === undefined && this.listenForJson()) return;
    this.loadClassifier();
    if (sample.length > MAX_SAMPLE_BYTES) return this.trimSample();
    this.classifyTimer ??= clock.after(CLASSIFY_DELAY_MS, () => this.classify(false));
  }

  /** Detects JSON from its first line, with no other format loaded. Returns false if the sample cannot be JSON. */
  private listenForJson(): boolean {
    const { config, limits } = this.host;
    const { bytes } = this.sample;
    if (this.found !== undefined || bytes[0] !== 0x7b || (config.format !== 'auto' && config.format !== 'json'))
      return false;
    const end = bytes.findIndex((byte) => byte === LF || byte === CR);
    if (end < 0) return bytes.length <= MAX_SAMPLE_BYTES;
    const isJson = end > 2 && checkJson(bytes, 0, end, limits.nesting) === 'valid';
    if (isJson) this.useFormat({ format: 'text', start: 0 });
    return isJson;
  }

  private loadClassifier(): void {
    if (this.classifier !== undefined) return;
    const { FormatClassifier } = require('./classifier.ts') as typeof import('./classifier.ts');
    this.classifier = new FormatClassifier(this.host.config);
  }

  private trimSample(): void {
    const classification = this.classify(false, true);
    const { format } = this.host.config;
    // A line longer than the sample.
    if (classification === 'unfinished' && this.found === undefined && (format === 'auto' || format === 'json')) {
      this.useFormat({ format: 'text', start: 0 });
    }
    this.sample.keepLast(MAX_SAMPLE_BYTES / 2);
  }

  private classify(hasWaited: boolean, isOverdue = this.windows >= MAX_FRAMED_WINDOWS): Classification {
    const { search, found } = this;
    this.classifyTimer?.cancel();
    this.classifyTimer = undefined;
    const isRateKnown = search === undefined || (search.isAtFirst && this.port?.tuning?.isRemembered === true);
    const classification =
      this.classifier?.classify(this.sample.bytes, { isRateKnown, hasWaited, isOverdue }) ?? 'unfinished';
    if (typeof classification === 'string') return classification;
    if (found?.match.format !== classification.format || found.match.parity !== classification.parity)
      this.useFormat(classification);
    else this.resetSample();
    return classification;
  }

  private endWindow(): void {
    const { search } = this;
    this.windowTimer = undefined;
    this.windows++;
    this.loadClassifier();
    const classification = this.classify(true);
    if (typeof classification === 'object') return;
    if (classification === 'framed') this.windowTimer = afterInput(this.host.clock, WINDOW_MS, () => this.endWindow());
    if (classification === 'lines' && this.windows > MAX_FRAMED_WINDOWS) this.onDetectionFailed();
    // A rate that has worked is not given up for a slow line, only for noise.
    if (classification === 'noise' || this.found === undefined) this.penalty += PENALTIES[classification];
    if (this.penalty < MAX_PENALTY * (search?.isAtFirst === false ? 1 : 2)) return search?.wait();

    this.penalty = 0;
    this.hasTextWithoutLineEnd ||= classification === 'unfinished' && this.sample.length >= 16;
    if (this.found !== undefined) {
      this.found.decoder.close?.();
      this.found = undefined;
      this.port?.onChange();
    }
    if (search === undefined) this.onDetectionFailed();
    else search.next();
  }

  private useFormat(match: Match): void {
    const { host, sample, search } = this;
    const isFirstRate = search?.isAtFirst ?? true;
    if (match.start > 0 && isFirstRate) this.rejectSample();
    this.found?.decoder.close?.();
    const found = new DetectedDecoder(match, host);
    this.found = found;
    this.detectionFailed = false;
    this.noOutputSinceMs = Infinity;
    search?.settle();
    this.port?.onChange();
    // Noise from the rate before may have run into the first line.
    if (!isFirstRate) found.decoder.gap?.();
    sample.replay(match.start, found, host);
    this.resetSample();
    const mayBeBanner = match.format === 'text' && this.classifier !== undefined;
    this.bannerBytes = mayBeBanner ? BANNER_BYTES : 0;
  }

  private onDetectionFailed(): void {
    this.detectionFailed = true;
    this.rejectSample();
  }

  private rejectSample(): void {
    const start = this.sample.length > 0 ? `, starting with ${this.sample.bytes.toString('hex', 0, 16)}` : '';
    this.host.reject('noise', `some bytes are in no known format${start}`);
  }

  /** Drops the sample, and all that was concluded from it. */
  private resetSample(): void {
    this.sample.clear();
    this.classifyTimer?.cancel();
    this.windowTimer?.cancel();
    this.classifyTimer = this.windowTimer = undefined;
    this.windows = this.penalty = this.bannerBytes = 0;
  }
}

export function findsBaud(config: DeviceConfig): boolean {
  return lacksBaud(config) && loadFormat(config.format).isOpaque !== true;
}

/** The rates to try on a port, the likeliest first. A board with USB of its own is a ttyACM. */
export function searchRates({ format }: DeviceConfig, path: string): readonly number[] {
  const hasOwnUsb = existsSync(path) && realpathSync(path).includes('ttyACM');
  const usual = [...RATES, SLOWEST_RATE].filter((baud) => !hasOwnUsb || !BOOTLOADER_RATES.includes(baud));
  return loadFormat(format).rates ?? usual;
}

/** These keys say that the device prints text. */
function findsFormat({ format, pattern, columns, delimiter, idle_gap }: DeviceConfig & Partial<TextSettings>): boolean {
  return format === 'auto' && (pattern ?? columns ?? delimiter ?? idle_gap) === undefined;
}

/** The format's own decoder where the config leaves nothing to find out, and else a detector. */
export function createDecoder(host: DecoderHost, port?: DetectedPort): Decoder {
  const { config } = host;
  if (findsFormat(config) || port?.tuning !== undefined) return new Detector(host, port);
  return loadFormat(config.format).decoder({ ...host, config: withDefaults(config, config.format) });
}
