import type { Timer } from '../base/clock.ts';
import { describeError, errorCode, UserError } from '../base/errors.ts';
import { Message } from '../base/message.ts';
import type { Link } from '../core/link.ts';
import { type PortSink, SerialPort } from '../platform/serial-port.ts';
import { Commands } from './commands.ts';
import type { DeviceConfig } from './config.ts';
import type { DeviceContext } from './context.ts';
import type { Decoder, DecoderHost } from './decoder.ts';
import { FORMATS } from './formats/table.ts';
import { Publisher } from './publisher.ts';

const RETRY_MS = 500;

const FIXES: Readonly<Record<string, string | undefined>> = {
  EACCES: 'Add the user to the dialout group.',
  ENOENT: 'Waiting for it to be plugged in.',
};

export type DeviceState = 'online' | 'silent' | 'offline';

export interface DeviceStatus {
  name: string;
  state: DeviceState;
  path: string;
  baud: number;
  format: string;
  /** Each field's unit, where the device names one. */
  units: Record<string, string>;
  /** Why it is offline. */
  error?: string;
  received: number;
  rejected: Record<string, number>;
  overruns: number;
}

/** Sees a port's bytes without disturbing it. They are valid only during the call. */
export type Tap = (bytes: Buffer, direction: 'in' | 'out') => void;

/** One serial device, through all its unplugging and plugging in. */
export class Device implements PortSink {
  readonly taps = new Set<Tap>();
  private state: DeviceState | undefined;
  private error: string | undefined;
  private open: { port: SerialPort; decoder: Decoder } | undefined;
  /** Opening and closing happen one after another, at the end of this chain. */
  private work: Promise<void> = Promise.resolve();
  private timer: Timer | undefined;
  private isWanted = true;
  private heardMs = 0;
  private pastOverruns = 0;
  private readonly link: Link;
  private readonly publisher: Publisher;
  private readonly commands: Commands;

  constructor(
    private readonly context: DeviceContext,
    readonly config: DeviceConfig,
  ) {
    const identity = { clientId: `$device/${config.name}`, trusted: true };
    this.link = context.broker.connect(identity, { deliver: (message) => this.commands.add(message) });
    if (!this.link.claimDevice(config.name)) throw new UserError(`${config.name}: a connected peer has that name`);
    this.publisher = new Publisher(context, config, this.link);
    this.commands = new Commands(context, config, this.link);
    this.reclaim();
  }

  status(): DeviceStatus {
    const { name, path, baud, format } = this.config;
    const { state = 'offline', error } = this;
    const { received, rejected } = this.publisher;
    const overruns = this.pastOverruns + (this.open?.port.overruns ?? 0);
    return {
      name,
      state,
      path,
      baud,
      format,
      units: this.publisher.units.toJSON(),
      error,
      received,
      rejected: rejected.toJSON(),
      overruns,
    };
  }

  /** Closes the port and leaves it alone, so that another program can use it, until `reclaim`. */
  release(reason: string): Promise<void> {
    this.isWanted = false;
    return (this.work = this.work.then(() => this.closePort(reason)));
  }

  reclaim(): void {
    this.isWanted = true;
    this.work = this.work.then(() => this.openPort());
  }

  async stop(): Promise<void> {
    await this.release('stopped');
    this.commands.stop();
    this.link.close();
  }

  onBytes(bytes: Buffer, start: number, end: number, arrivalMs: number): void {
    if (this.taps.size > 0) for (const tap of this.taps) tap(bytes.subarray(start, end), 'in');
    this.heardMs = arrivalMs;
    if (this.state === 'silent') this.watchForSilence();
    this.publisher.stamp(arrivalMs);
    this.open?.decoder.push(bytes, start, end, arrivalMs);
    this.commands.onHeard();
  }

  onUnplugged(): void {
    this.context.logger.warn(`${this.config.name}: ${this.config.path} was unplugged`);
    this.work = this.work.then(() => this.closePort('unplugged')).then(() => this.retryLater());
  }

  private retryLater(): void {
    this.timer = this.context.clock.after(RETRY_MS, () => this.isWanted && this.reclaim());
  }

  private async openPort(): Promise<void> {
    const { config, context } = this;
    if (this.open !== undefined || !this.isWanted) return;
    this.timer?.cancel();
    const { decoder: format } = await FORMATS[config.format]();
    const port = await SerialPort.open(context, config.path, config).catch((error: unknown) =>
      this.onOpenFailed(error),
    );
    if (port === undefined) return;

    const host = this.hostFor(port);
    const decoder = format(host);
    this.open = { port, decoder };
    this.error = undefined;
    this.heardMs = context.clock.monotonicMs();
    context.logger.info(`${config.name}: reading ${config.path} at ${config.baud} baud`);
    this.watchForSilence();
    this.commands.onOpen(host, decoder);
    port.setWakePolicy(decoder.wake);
    port.start(this);
  }

  private onOpenFailed(error: unknown): undefined {
    const { name, path } = this.config;
    const text = `cannot open ${path}: ${describeError(error)}. ${FIXES[errorCode(error) ?? ''] ?? 'Trying again.'}`;
    if (text !== this.error) this.context.logger.warn(`${name}: ${text}`);
    this.error = text;
    this.setState('offline');
    this.retryLater();
    return undefined;
  }

  private async closePort(reason: string): Promise<void> {
    const { open } = this;
    this.pastOverruns += open?.port.overruns ?? 0;
    const closed = open?.port.close();
    this.open = undefined;
    this.timer?.cancel();
    open?.decoder.close?.();
    this.commands.onClose();
    this.error = reason;
    this.setState('offline');
    await closed;
  }

  private hostFor(port: SerialPort): DecoderHost {
    const { config, context, link, publisher } = this;
    return {
      config,
      clock: context.clock,
      limits: context.limits,
      live: { context, link, countReading: () => publisher.received++ },
      json: publisher.json.bind(publisher),
      value: publisher.value.bind(publisher),
      binary: publisher.binary.bind(publisher),
      log: publisher.log.bind(publisher),
      unit: publisher.units.set.bind(publisher.units),
      stamp: publisher.stamp.bind(publisher),
      reject: publisher.reject.bind(publisher),
      write: (bytes) => {
        const count = port.write(bytes);
        for (const tap of this.taps) tap(Buffer.from(bytes.subarray(0, count)), 'out');
        return count;
      },
    };
  }

  /** One timer for each `stale_after`, rather than one for each read. */
  private watchForSilence(): void {
    const { clock } = this.context;
    const leftMs = this.heardMs + this.config.stale_after - clock.monotonicMs();
    this.setState(leftMs > 0 || this.config.stale_after === 0 ? 'online' : 'silent');
    if (leftMs > 0) this.timer = clock.after(leftMs, () => this.watchForSilence());
  }

  private setState(state: DeviceState): void {
    if (state === this.state) return;
    this.state = state;
    const payload = JSON.stringify({ state, ts: this.context.clock.wallMs() });
    this.link.publish(Message.of(`dev/${this.config.name}/status`, payload, 1, true));
  }
}
