/** A meter's DLMS/COSEM push port. A message may be cut into frames, cut into blocks, and encrypted, in that order from the wire. */
import * as v from 'valibot';
import type { FileSettings, Setting } from '../../../base/settings.ts';
import type { WakePolicy } from '../../../ring/layout.ts';
import type { Decoder, DecoderHost, Format, Recognition } from '../../decoder.ts';
import type { DeviceConfig } from '../../settings.ts';
import { publishCosem } from '../cosem.ts';
import { Cursor, FrameError } from '../cursor.ts';
import { TelegramReader } from '../iec62056/telegrams.ts';
import { packetDecoder, type Size } from '../packets.ts';
import { readData, readLength } from './axdr.ts';
import {
  CIPHERED,
  hasFrameStart,
  isBare,
  isStray,
  measureFrame,
  measureFrameOrBare,
  Reassembly,
  segmentIn,
  type Segment,
} from './frames.ts';
import { NOTIFICATION, readNotification, valuesOf, type Notification } from './notification.ts';

/** General block transfer. */
const BLOCK = 0xe0;
const LUXEMBOURG_UTC_MINUTES = 60;
const WRONG_KEY = 'a message makes no sense when decrypted. Check the key in key_file';

interface Settings {
  key_file?: Buffer;
  auth_key_file?: Buffer;
}

/** The message never quotes the file, which is a secret. */
function keyFile({ contents }: FileSettings): Setting<Buffer | undefined> {
  return v.optional(
    v.pipe(
      contents,
      v.transform((text) => text.replace(/0x|[\s:,-]/gi, '')),
      v.regex(/^([\da-f]{32}){1,2}$/i, 'names a file that must hold only the key, as 32 or 64 hex digits'),
      v.transform((digits) => Buffer.from(digits, 'hex')),
    ),
  );
}

function readBlock(message: Buffer): Segment {
  const cursor = new Cursor(message);
  const header = cursor.take(6);
  return {
    bytes: cursor.take(readLength(cursor)),
    index: header.readUInt16BE(2) - 1,
    isLast: (header[1] & 0x80) !== 0,
  };
}

function readWhole(message: Buffer): Notification {
  if (message[0] !== NOTIFICATION) throw new FrameError('unsupported', 'a message is not a data notification');
  const cursor = new Cursor(message);
  const notification = readNotification(cursor);
  // Kamstrup pads its list with nulls that the list's length does not count.
  while (cursor.left > 0) notification.items.push(readData(cursor));
  return notification;
}

class Dlms implements Decoder {
  readonly wake: WakePolicy;
  problem: string | undefined;
  private readonly packets: Decoder;
  private readonly frames = new Reassembly();
  private readonly blocks = new Reassembly();
  /** Once a meter has sent a frame, what looks like a bare message is the inside of a damaged frame. */
  private isFramed = false;
  private followsStray = false;

  constructor(private readonly host: DecoderHost<Settings>) {
    const measure = (bytes: Buffer): Size => (this.isFramed ? measureFrame(bytes) : measureFrameOrBare(bytes));
    const kind = { name: 'DLMS', size: 256, isUnchecked: isBare, measure };
    this.packets = packetDecoder(host, kind, (packet, followsGap) => this.onPacket(packet, followsGap));
    this.wake = this.packets.wake;
  }

  push(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged?: boolean): void {
    this.packets.push(bytes, start, end, arrivalMs, isDamaged);
  }

  gap(): void {
    this.packets.gap?.();
  }

  close(): void {
    this.packets.close?.();
  }

  private onPacket(packet: Buffer, followsGap: boolean): void {
    const { frames, followsStray } = this;
    this.followsStray = isStray(packet);
    // The parts after a loss may be those of a later message.
    if (followsGap) for (const layer of [frames, this.blocks]) layer.clear();
    if (isBare(packet)) return followsStray ? undefined : this.onMessage(packet);
    const segment = segmentIn(packet);
    if (segment === undefined) return;
    this.isFramed = true;
    // Landis+Gyr sends each block in a frame of its own, and only the first has the LLC header.
    const isBlock = !frames.isUnderWay && segment.isLast && segment.bytes[0] === BLOCK;
    const joined = isBlock ? segment.bytes : frames.add(segment);
    const message = joined?.[0] === BLOCK ? this.blocks.add(readBlock(joined)) : joined;
    if (message !== undefined) this.onMessage(message);
  }

  private onMessage(message: Buffer): void {
    try {
      if (message[0] === CIPHERED) this.onCiphered(message);
      else publishCosem(this.host, valuesOf(readWhole(message)));
      this.problem = undefined;
    } catch (error) {
      if (error instanceof FrameError && error.reason === 'key') this.problem = error.message;
      throw error;
    }
  }

  private onCiphered(message: Buffer): void {
    const { host } = this;
    const { key_file: key, auth_key_file: authKey } = host.config;
    if (key === undefined) {
      throw new FrameError(
        'key',
        'the meter encrypts its messages. Ask the grid operator for the key, and set key_file',
      );
    }
    const { decrypt } = require('./cipher.ts') as typeof import('./cipher.ts');
    const plain = decrypt(message, key, authKey);
    // Luxembourg's meters encrypt a P1 telegram.
    if (/^\/[A-Za-z]{3}[ -~]+\r\n/.test(plain.toString('latin1', 0, 128))) {
      const text = Buffer.concat([plain, Buffer.from('\n')]);
      const telegrams = new TelegramReader(host, LUXEMBOURG_UTC_MINUTES);
      telegrams.push(text, 0, text.length);
      return telegrams.close();
    }
    try {
      publishCosem(host, valuesOf(readWhole(plain)));
    } catch (error) {
      throw error instanceof FrameError && authKey === undefined ? new FrameError('key', WRONG_KEY) : error;
    }
  }
}

/** The start of a frame, or two codes from the middle of a message. */
function recognise(sample: Buffer): Recognition {
  const codes = sample.toString('latin1').match(/(\x09\x06|\x02\x02\0[\x01\x03])[\0\x01]{2}[^]{3}\xff/g) ?? [];
  return codes.length >= 2 || hasFrameStart(sample) ? 'yes' : 'no';
}

function* problems({ key_file, auth_key_file }: DeviceConfig & Settings): Iterable<string> {
  if (auth_key_file !== undefined && key_file === undefined) yield 'has auth_key_file, which needs key_file too';
}

export const format: Format<Settings> = {
  fileSettings: (files) => ({ key_file: keyFile(files), auth_key_file: keyFile(files) }),
  problems,
  recognise,
  decoder: (host) => new Dlms(host),
};
