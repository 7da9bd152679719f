import { NO_BYTES } from '../../../base/bytes.ts';
import { StepTimer } from '../quiet.ts';
import { findOtherUnit, findReply, type Bus, type BusHost, type ModbusRequest, type Outcome } from './frames.ts';

/** An echo and a reply, each of the largest size, and some noise. */
const MAX_RECEIVED_BYTES = 1024;
/** However slowly a reply trickles in, it may take only this much longer for each of its bytes. */
const SLOWEST_BYTE_MS = 100;
const BITS_PER_CHARACTER = 11;
/** After a failure, the reply may still be on its way, and would collide with the next request. */
const AFTER_FAILURE_MS = 300;

interface Exchange {
  request: ModbusRequest;
  timeoutMs: number;
  deadlineMs: number;
  received: Buffer;
  mayEcho: boolean;
  done: (outcome: Outcome) => void;
}

/** Modbus RTU, on a half-duplex line. */
export class RtuBus implements Bus {
  /** When the line will have been quiet for long enough to send. */
  freeMs: number;
  private exchange: Exchange | undefined;
  private readonly timer: StepTimer;
  /** Whether the adapter echoes what is sent. This is learned from reads, since the reply to a single write equals its request. */
  private echoes: boolean | undefined;
  private hasStrayBytes = false;
  private readonly characterMs: number;

  constructor(
    private readonly host: BusHost,
    private readonly afterFailureMs = AFTER_FAILURE_MS,
  ) {
    this.timer = new StepTimer(host.clock);
    const { baud, echo } = host.config;
    this.echoes = echo;
    this.characterMs = baud === 'auto' ? 1 : (1000 * BITS_PER_CHARACTER) / baud;
    this.freeMs = host.clock.monotonicMs() + 50;
  }

  get canWrite(): boolean {
    return this.echoes !== undefined;
  }

  /** `timeoutMs` is the longest silence allowed, before the reply or within it. */
  send(request: ModbusRequest, timeoutMs: number, done: (outcome: Outcome) => void): void {
    const { frame, replyHead, replyDataBytes } = request;
    const waitMs = timeoutMs + frame.length * this.characterMs;
    const deadlineMs = this.host.clock.monotonicMs() + waitMs + (replyDataBytes + 8) * SLOWEST_BYTE_MS;
    const isOwnReply = frame.length === replyHead.length + 2;
    const mayEcho = !isOwnReply || this.echoes === true;
    this.exchange = { request, timeoutMs, deadlineMs, received: NO_BYTES, mayEcho, done };
    this.hasStrayBytes = false;
    this.timer.after(waitMs, () => this.fail());
    // Behind a backlog, the request would go out at an unknown time. So it is not sent, and times out.
    if (this.host.writer.backlogBytes === 0) this.host.writer.write(frame);
  }

  push(bytes: Buffer, arrivalMs: number): void {
    const { exchange } = this;
    // Frames are parted by three and a half characters of silence.
    this.freeMs = Math.max(this.freeMs, arrivalMs + Math.max(2, 4 * this.characterMs));
    if (exchange === undefined) return this.discard();
    const { request } = exchange;
    exchange.received = Buffer.concat([exchange.received, bytes.subarray(0, MAX_RECEIVED_BYTES)]);
    const echoAt = exchange.mayEcho ? exchange.received.indexOf(request.frame) : -1;
    if (echoAt >= 0) {
      exchange.received = exchange.received.subarray(echoAt + request.frame.length);
      exchange.mayEcho = false;
      this.echoes = this.host.config.echo ?? true;
    }
    // The start of an echo can be a valid reply.
    const isEchoing = exchange.mayEcho && this.echoes === true && request.frame.indexOf(exchange.received) === 0;
    const reply = isEchoing ? undefined : findReply(exchange.received, request);
    const leftMs = Math.min(exchange.timeoutMs, exchange.deadlineMs - arrivalMs);
    if (reply !== undefined) this.finish(reply);
    else if (exchange.received.length >= MAX_RECEIVED_BYTES || leftMs <= 0) this.fail();
    else this.timer.after(leftMs, () => this.fail());
  }

  close(): void {
    this.timer.cancel();
    this.exchange = undefined;
  }

  private discard(): void {
    if (!this.hasStrayBytes)
      this.host.reject('late', 'bytes came while no reply was due. If that goes on, raise timeout');
    this.hasStrayBytes = true;
  }

  private fail(): void {
    if (this.exchange === undefined) return;
    const { received, request } = this.exchange;
    const other = findOtherUnit(received, request);
    this.freeMs = this.host.clock.monotonicMs() + this.afterFailureMs;
    if (other !== undefined) this.finish({ failure: 'wrong-unit', other });
    else this.finish({ failure: received.length === 0 ? 'timeout' : 'checksum' });
  }

  private finish(outcome: Outcome): void {
    const { exchange } = this;
    this.close();
    this.echoes ??= false;
    exchange?.done(outcome);
  }
}
