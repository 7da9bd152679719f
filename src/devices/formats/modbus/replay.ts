import { NO_BYTES } from '../../../base/bytes.ts';
import type { Decoder, DecoderHost } from '../../decoder.ts';
import { crc16 } from '../crc16.ts';
import { packetDecoder, type Size } from '../packets.ts';
import type { ModbusSettings, PollConfig } from './config.ts';
import { findReply, readRequest, type ModbusRequest } from './frames.ts';
import { openPolls } from './polls.ts';
import type { PollReader, PollResult, Reads } from './reader.ts';
import { cutTcpFrames } from './tcp-bus.ts';

const [REQUEST_BYTES, EXCEPTION_BYTES] = [8, 5];

/** A poll that waits for the reply to `request`. */
interface Round {
  config: PollConfig;
  reader: PollReader;
  reads: Reads<PollResult>;
  request: ModbusRequest;
}

/**
 * Decodes a recording of replies, with or without their requests. A reply does not name its registers, so without its
 * request it is given to the poll that has waited longest for one of its unit, function and size.
 */
export class Replay implements Decoder {
  readonly wake = { delimiters: [], length: 1, idleMs: 0 };
  private rounds: Round[];
  private lastRequest: Buffer | undefined;
  private readonly rtuFrames: Decoder;
  private tcpRest = NO_BYTES;

  constructor(private readonly host: DecoderHost<ModbusSettings>) {
    this.rounds = openPolls(host).map(({ config, reader }) => this.advance(config, reader, reader.read()));
    const kind = { name: 'Modbus', size: REQUEST_BYTES, measure: this.measureRtu.bind(this) };
    this.rtuFrames = packetDecoder(host, kind, (frame) => this.onFrame(frame));
  }

  push(bytes: Buffer, start: number, end: number, arrivalMs: number): void {
    if (this.host.config.format === 'modbus') return this.rtuFrames.push(bytes, start, end, arrivalMs);
    const all = Buffer.concat([this.tcpRest, bytes.subarray(start, end)]);
    this.tcpRest = cutTcpFrames(all, (_, frame) => this.onFrame(frame));
  }

  close(): void {
    this.rtuFrames.close?.();
  }

  private measureRtu(bytes: Buffer, isFinal: boolean): Size {
    const sizes = bytes[1] > 0x80 ? [EXCEPTION_BYTES] : [5 + (bytes.at(2) ?? 0), REQUEST_BYTES];
    if (!isFinal && Math.max(...sizes) > bytes.length) return 'incomplete';
    const frames = sizes
      .filter((size) => size <= bytes.length)
      .map((size) => bytes.subarray(0, size))
      .filter((one) => crc16(one, 0xffff) === 0);
    return (frames.find((one) => this.isExpected(one)) ?? frames.at(0))?.length ?? 'bad';
  }

  /** A frame with a zero after it has a good CRC too, so some bytes pass both as a request and as a reply. */
  private isExpected(frame: Buffer): boolean {
    return this.rounds.some(({ request }) => request.frame.equals(frame) || findReply(frame, request) !== undefined);
  }

  private onFrame(frame: Buffer): void {
    const { lastRequest } = this;
    this.lastRequest = undefined;
    for (const round of this.rounds) {
      const reply = lastRequest?.equals(round.request.frame) === false ? undefined : findReply(frame, round.request);
      if (reply === undefined) continue;
      const next = this.advance(round.config, round.reader, round.reads, 'data' in reply ? reply.data : undefined);
      const others = this.rounds.filter((other) => other !== round);
      // A poll that is under way comes first, and one that has just given its reading comes last.
      this.rounds = next.reads === round.reads ? [next, ...others] : [...others, next];
      return;
    }
    if (frame.length === REQUEST_BYTES) this.lastRequest = frame;
    else this.rejectReply(frame);
  }

  private rejectReply(frame: Buffer): void {
    const describe = (unit: number, code: number, size: number): string =>
      `unit ${unit}, function ${code}, ${size} bytes`;
    const due = this.rounds.map(({ request }) => describe(request.unit, request.frame[1], request.replyDataBytes));
    const given = describe(frame[0], frame[1], frame.length - 5);
    this.host.reject('unexpected', `a reply (${given}) is not to a request that is due (${due.join('; ')})`);
  }

  /** Gives the poll its data. If that was its last read, publishes the reading and starts the poll again. */
  private advance(config: PollConfig, reader: PollReader, reads: Reads<PollResult>, data?: Buffer): Round {
    const step = reads.next(data);
    if (!step.done) return { config, reader, reads, request: readRequest(config.unit, step.value) };
    if (step.value instanceof Buffer) this.host.json(step.value, 0, step.value.length, config.name);
    else this.host.reject('exception', `unit ${config.unit} ${String(step.value ?? 'answers only with exceptions')}`);
    return this.advance(config, reader, reader.read());
  }
}
