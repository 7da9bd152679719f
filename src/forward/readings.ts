import { BARE, ENVELOPED_BASE64, Message } from '../base/message.ts';
import { BODY_PROBLEMS, readBody } from '../wire/forward/body.ts';
import { type Frame, RETAIN } from '../wire/forward/frame.ts';
import type { Address } from './addresses.ts';
import type { ForwardContext } from './context.ts';
import type { Peer } from './peer.ts';

/** The device or network peer that keeps a session's counts. */
export interface ReadingHost {
  readonly hasEnvelope: boolean;
  onReading(reading: Message): void;
  /** Takes over a reading about which nothing was promised, and so may thin it out. Bytes are not yet base64. */
  readonly takePlain?: (reading: Message, id: string) => void;
  reject(reason: string, detail: string): void;
}

export interface Problem {
  readonly reason: string;
  readonly detail: string;
}

/** Turns a session's PUBLISH frames into readings. */
export class Readings {
  readonly message = new Message();

  constructor(
    private readonly context: ForwardContext,
    private readonly peer: Peer,
    private readonly host: ReadingHost,
  ) {
    this.message.qos = 1;
  }

  /** Fills `message`, which is valid as long as the frame is. `scope` is empty unless the frame is numbered. */
  read(frame: Frame, address: Address, scope: string, number: number): Problem | undefined {
    const { message } = this;
    message.topic = address.up;
    message.retain = (frame.type & RETAIN) !== 0;
    markOnce(message, scope, number);
    const reason = readBody(frame, this.context.limits.nesting, message);
    return reason && { reason, detail: `its body ${BODY_PROBLEMS[reason]}` };
  }

  /** Publishes what was last read, and returns whether it was taken. */
  publish(address: Address, isToBeConfirmed: boolean): boolean {
    const { message, host } = this;
    if (host.takePlain !== undefined && !isToBeConfirmed && !message.retain) {
      host.takePlain(message, address.id);
      return true;
    }
    if (!host.hasEnvelope) message.form = BARE;
    if (message.form === ENVELOPED_BASE64) message.setPayload(Buffer.from(`"${message.payload().toString('base64')}"`));
    const isTaken = this.offer(message);
    if (isTaken) host.onReading(message);
    return isTaken;
  }

  /**
   * Stores a numbered frame that gives no reading on the peer's `log` topic, and returns whether it was taken. It can then
   * be confirmed: sending it again would not mend it, and would hold up all that comes after it.
   */
  setAside(frame: Frame, { reason, detail }: Problem, scope: string, number: number): boolean {
    const body = frame.bytes.toString('base64', frame.start, frame.end);
    const text = `frame ${number} gave no reading: ${detail}`;
    const message = Message.of(`dev/${this.peer.name}/log`, `${text}. Format ${frame.format}, base64 ${body}`, 1);
    markOnce(message, scope, number);
    const isTaken = this.offer(message);
    if (isTaken) this.host.reject(reason, text);
    return isTaken;
  }

  private offer(message: Message): boolean {
    if (this.peer.link.publish(message) === undefined) return true;
    this.host.reject('storage-full', `a ${message.retain ? 'retained ' : ''}reading was refused: storage is full`);
    return false;
  }
}

function markOnce(message: Message, scope: string, number: number): void {
  message.exactlyOnce = scope !== '';
  message.repeatScope = scope;
  message.repeatId = number;
}
