import type { Decoder, DecoderHost, Format } from '../../decoder.ts';
import { FrameError } from '../cursor.ts';
import { packetDecoder } from '../packets.ts';
import { StepTimer } from '../quiet.ts';
import { ANY_METER, MBUS_CONFIG, type MbusSettings, type PollConfig } from './config.ts';
import {
  ACK,
  dataRequest,
  KIND,
  LONG_START,
  readLongFrame,
  resetRequest,
  SELECTED,
  selectRequest,
  type LongFrame,
} from './frames.ts';
import { readReply, type Reply } from './reply.ts';

const BITS_PER_CHARACTER = 11;
/** Lets a meter turn from sending to listening. */
const PAUSE_MS = 100;
/** A request is sent again with the same frame count bit, which asks for the same telegram (EN 13757-2). */
const TRIES = 3;
/** An echo, the longest reply, and some noise. More bytes than this do not put off the timeout. */
const MAX_RECEIVED_BYTES = 600;

/** One meter's telegrams become one reading. A name that comes again gets a number. */
function publish(host: DecoderHost, replies: readonly Reply[], id?: string): void {
  const reading = new Map<string, unknown>(Object.entries(replies[0].header));
  const counts = new Map<string, number>();
  for (const { name, value, unit } of replies.flatMap(({ records }) => records)) {
    const count = (counts.get(name) ?? (reading.has(name) ? 1 : 0)) + 1;
    const field = count === 1 ? name : `${name}_${count}`;
    counts.set(name, count);
    reading.set(field, value);
    if (unit !== undefined) host.unit(id === undefined ? field : `${id}/${field}`, unit);
  }
  host.value(Object.fromEntries(reading), id);
}

/** A reply names its meter, so a late one is never taken for another meter's. */
function isFrom({ unit, secondary }: PollConfig, frame: LongFrame, reply?: Reply): boolean {
  if (secondary === undefined) return unit === ANY_METER || unit === frame.address;
  return reply === undefined || new RegExp(secondary.slice(0, 8).replaceAll('f', '.')).test(reply.header.id);
}

function replyIn(packet: Buffer): LongFrame | undefined {
  const frame = packet[0] === LONG_START ? readLongFrame(packet) : undefined;
  return frame?.isReply === true ? frame : undefined;
}

interface Poll {
  config: PollConfig;
  dueMs: number;
  problem?: string;
}

/** One meter's turn: it is reset or selected, and then asked for each of its telegrams. */
interface Readout {
  poll: Poll;
  step: 'addressing' | 'asking';
  /** False in the pause before a request. */
  isSent: boolean;
  tries: number;
  receivedBytes: number;
  hasNoise: boolean;
  replies: Reply[];
}

/** Reads the meters on one bus, one at a time. */
class Master implements Decoder {
  readonly wake = { delimiters: [], length: 64, idleMs: 10 };
  private readonly polls: Poll[];
  private packets: Decoder;
  private readout: Readout | undefined;
  private readonly timer: StepTimer;

  constructor(
    private readonly host: DecoderHost<MbusSettings>,
    private readonly baud: number,
  ) {
    this.timer = new StepTimer(host.clock);
    this.polls = host.config.poll.map((config) => ({ config, dueMs: host.clock.monotonicMs() }));
    this.packets = this.newPackets();
    this.schedule();
  }

  get problem(): string | undefined {
    return this.polls.flatMap(({ problem }) => problem ?? []).join('; ') || undefined;
  }

  push(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged?: boolean): void {
    const { readout } = this;
    if (readout?.isSent === true) {
      readout.receivedBytes += end - start;
      if (readout.receivedBytes <= MAX_RECEIVED_BYTES)
        this.timer.after(this.host.config.timeout, () => this.onTimeout(readout));
    }
    this.packets.push(bytes, start, end, arrivalMs, isDamaged);
  }

  close(): void {
    this.readout = undefined;
    this.timer.cancel();
    this.packets.close?.();
  }

  private newPackets(): Decoder {
    const reject = (reason: string, detail: string): void => {
      if (this.readout !== undefined) this.readout.hasNoise = true;
      this.host.reject(reason, detail);
    };
    return packetDecoder({ ...this.host, reject }, KIND, (packet) => this.onPacket(packet));
  }

  /** What is left of a cut reply would hold up the next one. */
  private dropRest(): void {
    this.packets.close?.();
    this.packets = this.newPackets();
  }

  private schedule(): void {
    const { clock } = this.host;
    const poll = this.polls.reduce((first, other) => (other.dueMs < first.dueMs ? other : first));
    this.readout = undefined;
    this.timer.after(poll.dueMs - clock.monotonicMs(), () => {
      poll.dueMs = Math.max(poll.dueMs + poll.config.every, clock.monotonicMs());
      this.readout = {
        poll,
        step: 'addressing',
        isSent: false,
        tries: 0,
        receivedBytes: 0,
        hasNoise: false,
        replies: [],
      };
      this.send(this.readout, 'addressing', 1);
    });
  }

  private send(readout: Readout, step: Readout['step'], tries: number): void {
    const { writer, config } = this.host;
    const { unit = SELECTED, secondary } = readout.poll.config;
    const addressing = secondary === undefined ? resetRequest(unit) : selectRequest(secondary);
    const request = step === 'addressing' ? addressing : dataRequest(unit, readout.replies.length);
    Object.assign(readout, { step, tries, isSent: false, receivedBytes: 0 });
    this.timer.after(PAUSE_MS, () => {
      this.dropRest();
      readout.isSent = true;
      this.timer.after(config.timeout + (1000 * BITS_PER_CHARACTER * request.length) / this.baud, () =>
        this.onTimeout(readout),
      );
      if (writer.backlogBytes === 0) writer.write(request);
    });
  }

  private onPacket(packet: Buffer): void {
    const { readout } = this;
    if (readout?.isSent === true && readout.step === 'addressing' && packet[0] === ACK)
      return this.send(readout, 'asking', 1);
    const frame = replyIn(packet);
    if (frame === undefined) return;
    if (readout?.isSent !== true || readout.step !== 'asking' || !isFrom(readout.poll.config, frame))
      return this.onLate();
    try {
      this.onReply(readout, frame, readReply(frame));
    } catch (error) {
      if (!(error instanceof FrameError)) throw error;
      this.fail(readout.poll, error.reason, error.message);
    }
  }

  private onReply(readout: Readout, frame: LongFrame, reply: Reply): void {
    const { poll, replies } = readout;
    if (!isFrom(poll.config, frame, reply)) return this.onLate();
    // Some meters always say that more follows, and start again at their first telegram.
    const isRepeat = reply.hasMore && replies.length > 0 && namesIn(reply) === namesIn(replies[0]);
    if (!isRepeat) replies.push(reply);
    if (reply.hasMore && !isRepeat && replies.length < poll.config.max_telegrams)
      return this.send(readout, 'asking', 1);
    poll.problem = undefined;
    publish(this.host, replies, poll.config.name);
    this.schedule();
  }

  private onLate(): void {
    this.host.reject('late', 'a meter replied while another reply, or none, was due. If that goes on, raise timeout');
  }

  private onTimeout(readout: Readout): void {
    // A whole reply may lie behind noise that looked like the start of a longer one.
    this.dropRest();
    if (this.readout !== readout || !readout.isSent) return;
    const { poll, step, tries, hasNoise } = readout;
    const { unit, secondary } = poll.config;
    // Some meters do not acknowledge a reset. But with no selection, another meter may answer.
    if (step === 'addressing' && secondary === undefined) return this.send(readout, 'asking', 1);
    if (tries < TRIES) return this.send(readout, step, tries + 1);
    const meter = secondary === undefined ? `unit ${unit}` : `meter ${secondary.slice(0, 8)}`;
    if (hasNoise)
      this.fail(poll, 'checksum', `${meter} gives no valid reply. Check baud, and that no other meter has its address`);
    else this.fail(poll, 'timeout', `${meter} does not answer. Check its address, baud and wiring`);
  }

  private fail(poll: Poll, reason: string, detail: string): void {
    poll.problem = `${poll.config.name}: ${detail}`;
    this.host.reject(reason, poll.problem);
    this.schedule();
  }
}

const namesIn = ({ records }: Reply): string => records.map(({ name }) => name).join();

/** Asks nothing, and makes a reading of each reply that it hears. */
function listener(host: DecoderHost<MbusSettings>): Decoder {
  return packetDecoder(host, KIND, (packet) => {
    const frame = replyIn(packet);
    if (frame === undefined) return;
    const reply = readReply(frame);
    publish(host, [reply], host.config.poll.find((poll) => isFrom(poll, frame, reply))?.name);
  });
}

function decoder(host: DecoderHost<MbusSettings>): Decoder {
  const { baud, poll } = host.config;
  return poll.length === 0 || baud === 'auto' ? listener(host) : new Master(host, baud);
}

export const format: Format<MbusSettings> = { ...MBUS_CONFIG, decoder, replay: listener };
