/**
 * A meter's optical port (IEC 62056-21, 6.4). The meter answers a request with its header, whose fourth character offers a
 * baud rate for the data. In mode C that is a digit, and the offer is acknowledged. In mode B it is a letter, and the
 * meter changes its rate at once. In mode A the rate stays. In mode D the meter sends without being asked.
 */
import * as v from 'valibot';
import { every, type Timer } from '../../../base/clock.ts';
import { describeError } from '../../../base/errors.ts';
import { checkedText, flag, type SettingsOf } from '../../../base/settings.ts';
import { NEEDS_BAUD_TO_ASK, type Decoder, type DecoderHost, type Format } from '../../decoder.ts';
import { DEVICE_SETTINGS, lineDefaults, type DeviceConfig } from '../../settings.ts';
import { QuietTimer, StepTimer } from '../quiet.ts';
import { timeZone } from './data-sets.ts';
import { TelegramReader } from './telegrams.ts';

const RATES = [300, 600, 1200, 2400, 4800, 9600, 19200];
const [SIGN_ON_BAUD] = RATES;
const BITS_PER_CHARACTER = 10;
/** Either side waits 200 to 1,500 ms before it answers. */
const TURNAROUND_MS = 250;
const TIMEOUT_MS = 3000;
/** After the acknowledgement's last bit, and well before the meter's answer. */
const SWITCH_DELAY_MS = 60;
/** A battery meter wakes after 2.1 to 2.3 s of NULs, and listens from 1.5 s after them (annex B.1). */
const [WAKE_UP_MS, AFTER_WAKE_UP_MS] = [2200, 1600];

const settings = {
  ...lineDefaults({ baud: SIGN_ON_BAUD, data_bits: 7, parity: 'even' }),
  every: DEVICE_SETTINGS.every,
  meter_address: v.optional(
    checkedText((given) => (/^[\dA-Za-z ]{1,32}$/.test(given) ? undefined : 'must be 1 to 32 letters or digits')),
  ),
  wake_up: v.optional(flag, false),
  switch_baud: v.optional(flag, true),
  time_zone: timeZone,
};
type Settings = SettingsOf<typeof settings>;

/** Asks the meter for a readout at each interval. */
class SignOn implements Decoder {
  readonly wake = { delimiters: [0x0a], length: 256, idleMs: 20 };
  problem: string | undefined;
  private readonly telegrams: TelegramReader;
  private readonly quiet: QuietTimer;
  private readonly requests: Timer;
  private readonly step: StepTimer;
  private state: 'idle' | 'waking' | 'header' | 'data' = 'idle';
  private baud: number;
  private receivedBytes = 0;

  constructor(
    private readonly host: DecoderHost<Settings>,
    private readonly firstBaud: number,
    intervalMs: number,
  ) {
    this.step = new StepTimer(host.clock);
    const events = { onHeader: (name: string) => this.onHeader(name), onEnd: () => this.finish() };
    this.baud = firstBaud;
    this.telegrams = new TelegramReader(host, host.config.time_zone, events);
    this.quiet = new QuietTimer(host.clock, TIMEOUT_MS, () => this.fail());
    this.requests = every(host.clock, intervalMs, () => this.start());
    this.step.after(TURNAROUND_MS, () => this.start());
  }

  push(bytes: Buffer, start: number, end: number, arrivalMs: number): void {
    if (this.state === 'header' || this.state === 'data') {
      this.receivedBytes += end - start;
      // Endless noise must not put off the next request for ever.
      if (this.receivedBytes > 2 * this.host.limits.frame_size) return this.fail();
      this.quiet.onInput(arrivalMs);
    }
    this.telegrams.push(bytes, start, end);
  }

  gap(): void {
    this.telegrams.gap();
  }

  close(): void {
    this.requests.cancel();
    this.step.cancel();
    this.quiet.cancel();
  }

  private get request(): string {
    return `/?${this.host.config.meter_address ?? ''}!`;
  }

  private start(): void {
    if (this.state !== 'idle' || this.host.writer.backlogBytes > 0) return;
    if (!this.host.config.wake_up) return this.ask();
    this.state = 'waking';
    const sendingMs = this.send('\0'.repeat(Math.round((WAKE_UP_MS * this.baud) / (1000 * BITS_PER_CHARACTER))));
    this.step.after(sendingMs + AFTER_WAKE_UP_MS, () => this.ask());
  }

  private ask(): void {
    this.state = 'header';
    this.receivedBytes = 0;
    this.telegrams.gap();
    this.quiet.onInput(this.host.clock.monotonicMs() + this.send(`${this.request}\r\n`));
  }

  private onHeader(name: string): void {
    const { config, setBaud } = this.host;
    if (this.state !== 'header') return;
    this.state = 'data';
    // A line that starts at another rate is a wired one, whose rate is fixed.
    const maySwitch = config.switch_baud && setBaud !== undefined && this.baud === SIGN_ON_BAUD;
    const [modeB, modeC] = ['ABCDEF'.indexOf(name[3]), '0123456'.indexOf(name[3])];
    if (modeB >= 0 && maySwitch) this.switchTo(RATES[modeB + 1]);
    if (modeC < 0) return;
    const chosen = maySwitch ? modeC : Math.max(0, RATES.indexOf(this.baud));
    this.step.after(TURNAROUND_MS, () => {
      const sendingMs = this.send(`\x060${chosen}0\r\n`);
      if (maySwitch) this.step.after(sendingMs + SWITCH_DELAY_MS, () => this.switchTo(RATES[chosen]));
    });
  }

  private fail(): void {
    const problem =
      this.state === 'header'
        ? `the meter does not answer ${this.request} at ${this.baud} baud. Check the head's position, and try wake_up = true`
        : `the meter answers, but sends no whole telegram at ${this.baud} baud. Try switch_baud = false`;
    this.finish();
    this.problem = problem;
    this.host.reject('timeout', problem);
  }

  private finish(): void {
    if (this.state === 'idle') return;
    this.state = 'idle';
    this.problem = undefined;
    this.step.cancel();
    this.quiet.cancel();
    this.switchTo(this.firstBaud);
  }

  private switchTo(baud: number): void {
    if (baud === this.baud) return;
    this.baud = baud;
    this.host.setBaud?.(baud).catch((error: unknown) => {
      this.host.reject(
        'baud',
        `the port cannot change to ${baud} baud: ${describeError(error)}. Set switch_baud = false`,
      );
    });
  }

  /** Returns how long the text takes on the wire. */
  private send(text: string): number {
    this.host.writer.write(Buffer.from(text));
    return (1000 * BITS_PER_CHARACTER * text.length) / this.baud;
  }
}

function* problems({ baud }: DeviceConfig): Iterable<string> {
  if (baud === 'auto') yield `${NEEDS_BAUD_TO_ASK}. For a meter that sends by itself, use format = "dsmr"`;
}

function* warnings({ baud, every: intervalMs }: DeviceConfig): Iterable<string> {
  if (intervalMs !== undefined || baud !== SIGN_ON_BAUD) return;
  yield 'it only listens, at 300 baud. Set every to ask the meter, or baud if the meter sends by itself (often 9600).';
}

const listener = (host: DecoderHost<Settings>): Decoder => new TelegramReader(host, host.config.time_zone);

/** With `request`, the port sends the user's own text, and there is no sign-on. */
function decoder(host: DecoderHost<Settings>): Decoder {
  const { baud, request, every: intervalMs } = host.config;
  const asks = intervalMs !== undefined && request === undefined && baud !== 'auto';
  return asks ? new SignOn(host, baud, intervalMs) : listener(host);
}

export const format: Format<Settings> = { settings, problems, warnings, decoder, replay: listener };
