import { closeSync, fstatSync, openSync, writeSync } from 'node:fs';
import { isatty } from 'node:tty';
import { NO_BYTES } from '../base/bytes.ts';
import type { Clock } from '../base/clock.ts';
import type { DiskPressure } from '../base/disk.ts';
import { errorCode } from '../base/errors.ts';
import { Consumer } from '../ring/consumer.ts';
import { Ring, STALLS, type WakePolicy } from '../ring/layout.ts';
import type { Addons } from './addons.ts';
import { type FrameEnd, readBacklog, readToFrameEnd, THROTTLE_BYTES, TTY_BUFFER_BYTES } from './handover.ts';
import type { Helper } from './helper.ts';
import { finishSetup } from './line-setup.ts';
import { type GapSink, Resynchroniser, WINDOW_MS } from './overrun.ts';
import { isPseudoTerminal, isUsbPort, lockHolder, PortBusyError } from './port-holder.ts';
import { readWaiting, type PortRead, type PortReader } from './port-reader.ts';
import type { InheritedPort, PortState, PortStore } from './port-store.ts';
import { holdInherited, OPEN_FLAGS, portHolding, type HeldPort, type LineSettings } from './termios.ts';

/** Five seconds of input at 115,200 baud, and two thirds of one at 921,600. */
const RING_BYTES = 64 * 1024;

export interface SerialContext {
  readonly clock: Clock;
  readonly addons: Addons;
  readonly helper: Helper | undefined;
  readonly reader: PortReader;
  readonly portStore?: PortStore;
  /** While the disk is overwhelmed, input waits in the rings. */
  readonly storage: { readonly backpressure: Pick<DiskPressure, 'isOverwhelmed' | 'whenRelieved'> };
}

/** What a port received while the gateway restarted. */
export interface Backlog {
  readonly bytes: Buffer;
  /** The bytes came at unknown times between these two. */
  readonly sinceMs: number;
  readonly untilMs: number;
  /** Until this time, `onBytes` may still bring input from the restart. */
  readonly lateUntilMs: number;
  /** Whether the process before stopped reading between two frames. */
  readonly isAtBoundary: boolean;
}

export interface PortSink extends GapSink {
  /** The rate that the port is set to. */
  readonly baud: number;
  /** Called first, if the port has stayed open through a restart. */
  onBacklog(backlog: Backlog): void;
  /** The device is gone, and all that it sent has been passed on. The port must still be closed. */
  onUnplugged(): void;
}

/** What a device needs of its port, which is a `SerialPort` or a `TcpPort`. */
export type OpenPort = Pick<
  SerialPort,
  'early' | 'overruns' | 'setWakePolicy' | 'setBaud' | 'start' | 'write' | 'close'
> &
  Partial<Pick<SerialPort, 'warnings' | 'isInherited' | 'marksErrors' | 'handOver'>>;

/** An open serial port. serialport's binding holds it and sets it up; a second descriptor is read into a ring. */
export class SerialPort {
  /** The settings that are not in effect, and why. */
  warnings: readonly string[] = [];
  private readonly ring = new Ring(RING_BYTES);
  private readonly consumer = new Consumer(this.ring);
  private reading: PortRead | undefined;
  private sink: PortSink | undefined;
  private isWaiting = false;
  private isClosed = false;
  private isHandedOver = false;
  /** Pauses and restarts that may have lost input. */
  private losses = 0;
  /** Flow control, or a pseudo-terminal, makes the sender wait while the port is not read. */
  private readonly isLossless: boolean;
  private readonly isUsb: boolean;
  private resynchroniser: Resynchroniser | undefined;
  /** The driver's count of overruns, which outlives an open: at the open, and at the last pause. */
  private readonly countAtOpen: number;
  private countAtPause: number;

  private constructor(
    private readonly context: SerialContext,
    private readonly fd: number,
    private readonly held: HeldPort,
    private line: LineSettings,
    /** What was waiting at the open. Bytes may have been lost between these and those that the sink gets. */
    readonly early: Buffer,
    private readonly inherited?: InheritedPort,
  ) {
    const node = fstatSync(fd);
    this.isUsb = isUsbPort(node);
    this.isLossless = line.rtscts || isPseudoTerminal(node);
    this.countAtOpen = this.countAtPause = this.driverCount();
  }

  static async open(context: SerialContext, path: string, line: LineSettings): Promise<SerialPort> {
    const port = SerialPort.inherit(context, path, line) ?? (await SerialPort.openAnew(context, path, line));
    try {
      port.warnings = await finishSetup(context.helper, port.fd, port.held, line);
    } catch (error) {
      await port.close();
      throw error;
    }
    return port;
  }

  private static inherit(context: SerialContext, path: string, line: LineSettings): SerialPort | undefined {
    const { helper, portStore } = context;
    const inherited = portStore?.claim(path, line);
    if (inherited === undefined || helper === undefined) return undefined;
    const { fd } = inherited;
    return new SerialPort(context, helper.duplicate(fd), holdInherited(helper, fd), line, NO_BYTES, inherited);
  }

  private static async openAnew(context: SerialContext, path: string, line: LineSettings): Promise<SerialPort> {
    // Until it is raw, a port echoes what it is sent, so nothing slow may come between the open and that.
    const [holder, holdPort] = await Promise.all([lockHolder(path), portHolding(context.addons)]);
    // The binding would change a locked port's settings before it noticed the lock.
    if (holder !== undefined) throw new PortBusyError(holder);
    const fd = openSync(path, OPEN_FLAGS);
    try {
      if (!isatty(fd)) throw new Error('it is not a serial port');
      context.helper?.makeRaw(fd);
      // Setting the port up discards its input, which may be a real first line.
      const early = readWaiting(fd);
      return new SerialPort(context, fd, await holdPort(path, line), line, early);
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  /** Whether the port has stayed open through a restart, so that its board was not reset. */
  get isInherited(): boolean {
    return this.inherited !== undefined;
  }

  /** Whether what the sink gets must go through `ErrorMarks`. `early` has no marks. */
  get marksErrors(): boolean {
    return this.line.parity !== 'none' && this.context.helper !== undefined;
  }

  /** How often input was lost for want of room, where the driver counts that; else how often the ring was full. */
  get overruns(): number {
    // A port that is gone no longer answers.
    const counted = Math.max(this.driverCount(), this.countAtPause);
    return Math.max(this.losses, counted >= 0 ? counted - this.countAtOpen : Atomics.load(this.ring.words, STALLS));
  }

  setWakePolicy(policy: WakePolicy): void {
    this.ring.setWakePolicy(policy);
  }

  /** Discards waiting input. */
  setBaud(baud: number): Promise<void> {
    if (this.isClosed) return Promise.resolve();
    this.line = { ...this.line, baud };
    this.save('running');
    return this.held.setBaud(baud);
  }

  start(sink: PortSink): void {
    this.sink = sink;
    this.save('running');
    if (this.inherited !== undefined) this.passBacklog(sink, this.inherited);
    this.reading = this.context.reader.read(this.fd, this.ring, this.drain);
  }

  /** Writes as much as the port takes now, and returns how much that was. It never waits, and never throws. */
  write(bytes: Uint8Array): number {
    try {
      return this.isClosed ? 0 : writeSync(this.fd, bytes);
    } catch (error) {
      if (errorCode(error) === undefined) throw error;
      return 0; // Full; or gone, which the reader is about to report.
    }
  }

  /** Reads to the end of a frame, and leaves the port open for the next process. `close` must still be called. */
  async handOver(end: FrameEnd): Promise<void> {
    const { sink, context } = this;
    const { fd } = this.held;
    if (sink === undefined || fd === undefined) return;
    // After a pause, the kernel's buffer is left as it is, so that the next process can see if it has overflowed.
    const wasPaused = this.stopReading() || this.resynchroniser !== undefined;
    const isAtBoundary = !wasPaused && (await readToFrameEnd(context.clock, fd, sink, end));
    // systemd may be the last to close the port, and must not be left to wait for a device that takes no input.
    this.isHandedOver = context.helper?.unsentBytes(fd) === 0;
    if (this.isHandedOver) this.save(isAtBoundary ? 'boundary' : 'midframe');
  }

  /** Passes on what has been read, then closes. Not to be called from within `onBytes`. */
  async close(): Promise<void> {
    const { fd } = this.held;
    this.stopReading();
    if (fd !== undefined && !this.isHandedOver) {
      this.context.helper?.unlock(fd);
      this.context.portStore?.remove(fd);
    }
    await this.held.close().catch(() => {}); // A port that is gone may fail to close; its descriptor is freed anyway.
  }

  /** Passes on what is in the ring. Returns whether the ring was full. */
  private stopReading(): boolean {
    const { sink, reading } = this;
    if (this.isClosed) return false;
    this.isClosed = true;
    this.sink = this.reading = undefined;
    if (reading === undefined) closeSync(this.fd);
    reading?.stop();
    return sink !== undefined && this.consumer.drain(this.resynchroniser ?? sink);
  }

  private save(position: PortState['position']): void {
    const { held, line, countAtPause: overruns } = this;
    if (held.fd !== undefined) this.context.portStore?.save(held.fd, { line, overruns, position });
  }

  private passBacklog(sink: PortSink, { sinceMs, isAtBoundary, overruns }: InheritedPort): void {
    const all = readBacklog(this.fd);
    const untilMs = this.context.clock.monotonicMs();
    const isCut = this.detectLoss(overruns, all.length);
    const bytes = isCut ? all.subarray(0, TTY_BUFFER_BYTES) : all;
    const lateUntilMs = untilMs + (isCut ? WINDOW_MS : 0);
    sink.onBacklog({ bytes, sinceMs, untilMs, lateUntilMs, isAtBoundary });
    if (isCut) this.resynchronise(sink).onBytes(all, bytes.length, all.length, untilMs);
  }

  /** Negative if the driver does not count overruns. */
  private driverCount(): number {
    return this.context.helper?.overruns(this.held.fd ?? this.fd) ?? -1;
  }

  /**
   * Whether a pause may have lost input, since the driver's count was `before`. A USB adapter overflows by itself, and its
   * count proves nothing: cp210x and ch341 leave it at zero, and the others hear of a loss only when they read again.
   */
  private detectLoss(before: number, unreadBytes: number): boolean {
    this.countAtPause = Math.max(this.countAtPause, this.driverCount());
    const isCounted = before >= 0 && !this.isUsb;
    const isLoss = unreadBytes >= THROTTLE_BYTES && (isCounted ? this.countAtPause > before : !this.isLossless);
    if (isLoss) this.losses++;
    return isLoss;
  }

  private resynchronise(sink: PortSink): Resynchroniser {
    this.resynchroniser ??= new Resynchroniser(sink, sink.baud, () => (this.resynchroniser = undefined));
    this.resynchroniser.openWindow(this.context.clock.monotonicMs());
    return this.resynchroniser;
  }

  private readonly drain = (): void => {
    const { sink, consumer, context } = this;
    if (sink === undefined || this.isWaiting) return;
    if (context.storage.backpressure.isOverwhelmed()) {
      this.isWaiting = true;
      return context.storage.backpressure.whenRelieved(this.drainAgain);
    }
    this.isWaiting = true; // Resuming the fallback may wake us from within.
    if (consumer.drain(this.resynchroniser ?? sink)) {
      const unreadBytes = this.isUsb ? context.helper?.unreadBytes(this.fd) : undefined;
      if (this.detectLoss(this.countAtPause, unreadBytes ?? Infinity) || this.resynchroniser !== undefined)
        this.resynchronise(sink);
      this.reading?.resume();
    }
    if (consumer.endReason() !== 0) return sink.onUnplugged();
    this.isWaiting = !consumer.sleep();
    // Through the event loop, so that a port that never pauses delays nothing else.
    if (this.isWaiting) context.clock.soon(this.drainAgain);
  };

  private readonly drainAgain = (): void => {
    this.isWaiting = false;
    this.drain();
  };
}
