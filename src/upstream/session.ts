import type { IConnectPacket, Packet } from 'mqtt-packet';
import { every, type Timer } from '../base/clock.ts';
import { EnvelopeRenderer } from '../base/envelope.ts';
import { describeError } from '../base/errors.ts';
import { Topic, topicProblem } from '../base/topic.ts';
import type { Link } from '../core/link.ts';
import type { Channel } from '../log/channel.ts';
import type { Connection, Receiver } from '../platform/connection.ts';
import { Framer, type PacketHandler } from '../wire/mqtt/framer.ts';
import { encodePacket, parsePacket } from '../wire/mqtt/packets.ts';
import { PUBACK, PUBLISH, Violation } from '../wire/mqtt/protocol.ts';
import { PublishReader, PublishWriter, readPlainPuback, RETAIN, writeAck } from '../wire/mqtt/publish.ts';
import type { UpstreamContext } from './upstream.ts';

/** An in-flight message is only a ticket, so a wide window costs no memory. It must stay below the 65,535 packet ids. */
const MAX_IN_FLIGHT = 8192;
const SUBSCRIBE_ID = 0xffff;
const MESSAGE_IDS = 0x8000;
const QOS_1 = 1 << 1;

const REFUSALS = [
  'it does not speak MQTT 3.1.1',
  'it rejects the client id',
  'it is unavailable',
  'the user name or password is wrong',
  'this client is not authorized',
];

export interface SessionOwner {
  readonly context: UpstreamContext;
  readonly name: string;
  readonly prefix: string;
  readonly filtersIn: readonly string[];
  readonly channel: Channel;
  readonly link: Link;
  onConnected(): void;
  onEnded(reason: string): void;
}

/** One connection to the cloud. It sends the channel from its cursor on, and settles each message on its PUBACK. */
export class Session implements Receiver, PacketHandler {
  private isConnected = false;
  private endReason: string | undefined;
  private onSettled: (() => void) | undefined;
  private readonly timer: Timer;
  private readonly framer: Framer;
  private readonly reader: PublishReader;
  private readonly writer = new PublishWriter(4);
  private readonly envelopes = new EnvelopeRenderer();
  private readonly remoteTopics = new WeakMap<Topic, Buffer>();

  constructor(
    private readonly owner: SessionOwner,
    private readonly connection: Connection,
    login: IConnectPacket,
  ) {
    const { clock, limits, topics } = owner.context;
    this.framer = new Framer(this, limits.packet_size);
    this.reader = new PublishReader(topics);
    this.reader.message.origin = owner.channel.name;
    this.reader.message.hops = 1;
    connection.start(this);
    this.send(login);
    let [heard, silentTicks] = [0, 0];
    this.timer = every(clock, (login.keepalive ?? 60) * 500, () => {
      silentTicks = connection.bytesIn === heard ? silentTicks + 1 : 0;
      heard = connection.bytesIn;
      if (silentTicks >= 3) this.abort('the broker stopped answering');
      else if (this.isConnected) this.send({ cmd: 'pingreq' });
    });
  }

  /** Sends what the channel has, as far as the window and the socket allow. */
  readonly pump = (): void => {
    const { connection, owner } = this;
    const { channel } = owner;
    if (this.onSettled !== undefined && channel.outstanding === 0) this.onSettled();
    if (!this.isConnected || !connection.isOpen || this.onSettled !== undefined) return;
    while (channel.outstanding < MAX_IN_FLIGHT && !connection.isHeldUp()) {
      const stored = channel.next();
      if (stored === undefined) return;
      const topic = this.remoteTopic(stored.topic);
      const packetId = (channel.lastTicket % MESSAGE_IDS) + 1;
      if (topic === undefined) channel.drop(channel.lastTicket, 'topic-too-long');
      else
        this.writer.write(
          connection,
          this.envelopes.render(stored),
          topic,
          stored.retain ? QOS_1 | RETAIN : QOS_1,
          packetId,
        );
    }
  };

  /** Sends no more, waits up to `patienceMs` for what is in flight, so that it is not repeated, and disconnects. */
  async stop(patienceMs: number): Promise<void> {
    await new Promise<void>((resolve) => {
      this.onSettled = resolve;
      this.owner.context.clock.after(patienceMs, resolve);
      this.pump();
    });
    if (this.isConnected) this.send({ cmd: 'disconnect' });
    this.connection.close();
  }

  onBytes(bytes: Buffer, start: number, end: number): void {
    this.framer.push(bytes, start, end);
    this.pump();
  }

  onDrain(): void {
    this.pump();
  }

  onPacket(bytes: Buffer, start: number, body: number, end: number): boolean {
    const packetId = readPlainPuback(bytes, start, end);
    if (packetId !== 0) this.onPuback(packetId);
    else if (bytes[start] >> 4 === PUBLISH) this.onPublish(bytes, start, body, end);
    else {
      const packet = parsePacket(bytes, start, end, 4);
      if (packet instanceof Violation) this.onViolation(packet);
      else this.onControl(packet);
    }
    return this.connection.isOpen;
  }

  onViolation({ text }: Violation): void {
    this.abort(`the broker broke the protocol: ${text}`);
  }

  onClose(error: Error | undefined): void {
    this.timer.cancel();
    this.onSettled?.();
    this.owner.onEnded(this.endReason ?? (error === undefined ? 'the broker hung up' : describeError(error)));
  }

  private abort(reason: string): void {
    this.endReason ??= reason;
    this.connection.destroy();
  }

  private send(packet: Packet): void {
    this.connection.write(encodePacket(packet, 4));
  }

  private remoteTopic(topic: Topic): Buffer | undefined {
    let bytes = this.remoteTopics.get(topic);
    if (bytes === undefined && topicProblem(this.owner.prefix + topic.name) === undefined) {
      this.remoteTopics.set(topic, (bytes = new Topic(this.owner.prefix + topic.name).bytes));
    }
    return bytes;
  }

  private onPuback(packetId: number): void {
    const { channel } = this.owner;
    const last = channel.lastTicket;
    if (packetId <= MESSAGE_IDS)
      channel.acknowledge(last - (((last % MESSAGE_IDS) + 1 - packetId) & (MESSAGE_IDS - 1)));
  }

  private onControl(packet: Packet): void {
    const { context, name, prefix, filtersIn } = this.owner;
    if (packet.cmd === 'connack' && !this.isConnected) {
      const code = packet.returnCode ?? 0;
      if (code !== 0) return this.abort(`the broker refused the login: ${REFUSALS.at(code - 1) ?? `code ${code}`}`);
      this.isConnected = true;
      const subscriptions = filtersIn.map((filter) => ({ topic: prefix + filter, qos: 1 as const }));
      if (subscriptions.length > 0) this.send({ cmd: 'subscribe', messageId: SUBSCRIBE_ID, subscriptions });
      this.owner.onConnected();
    } else if (packet.cmd === 'suback') {
      const refused = filtersIn.filter((_, i) => packet.granted[i] === 0x80);
      if (refused.length > 0) context.logger.warn(`upstream ${name}: the broker refused to send ${refused.join(', ')}`);
    } else if (packet.cmd !== 'pingresp') {
      this.abort(`the broker sent ${packet.cmd.toUpperCase()} out of turn`);
    }
  }

  private onPublish(bytes: Buffer, start: number, body: number, end: number): void {
    const { context, name, prefix, link } = this.owner;
    const violation = this.reader.read(bytes, start, body, end, 4);
    if (violation !== undefined) return this.onViolation(violation);
    const { message, packetId } = this.reader;
    const local = message.topic.name.startsWith(prefix) ? message.topic.name.slice(prefix.length) : '';
    // The broker sets RETAIN only on what it kept from before we subscribed: a command that was carried out long ago.
    if (local !== '' && !(message.retain && /^dev\/[^/]+\/down(\/|$)/.test(local))) {
      message.topic = new Topic(local);
      const refusal = link.publish(message);
      if (refusal !== undefined)
        context.logger.warn(`upstream ${name}: refused a message to ${local}: ${refusal}`, refusal);
    }
    if (message.qos === 0) return;
    context.storage.whenSynced((stored) => stored && writeAck(this.connection, PUBACK, packetId));
  }
}
