import type { IConnectPacket, ISubscribePacket, Packet } from 'mqtt-packet';
import { every, type Timer } from '../../base/clock.ts';
import { quote } from '../../base/logger.ts';
import { Message } from '../../base/message.ts';
import { filterProblem, topicProblem } from '../../base/topic.ts';
import type { Door } from '../../core/access.ts';
import type { Endpoint, Link, Subscription } from '../../core/link.ts';
import type { Connection, Receiver } from '../../platform/connection.ts';
import { Framer, type PacketHandler } from '../../wire/mqtt/framer.ts';
import { encodePacket, parsePacket } from '../../wire/mqtt/packets.ts';
import { CONNECT, PUBLISH, Violation } from '../../wire/mqtt/protocol.ts';
import { PublishReader, PublishWriter, readPlainPuback, RETAIN } from '../../wire/mqtt/publish.ts';
import type { ListenerContext } from '../listener.ts';
import { Acknowledgements } from './acknowledgements.ts';

const UNACCEPTABLE_VERSION = 1;
const NOT_AUTHORIZED = 5;
const SUBSCRIPTION_FAILED = 0x80;

/** One MQTT 3.1.1 connection, at QoS 0 and 1, with a session that ends with it. */
export class Client implements Receiver, PacketHandler, Endpoint {
  private name: string;
  private link: Link | undefined;
  private will: Message | undefined;
  private timer: Timer;
  private lastPacketId = 0;
  private readonly framer: Framer;
  private readonly reader: PublishReader;
  private readonly writer = new PublishWriter(4);
  private readonly acknowledgements: Acknowledgements;

  /** `clients` holds those that have logged in, by client id. */
  constructor(
    private readonly context: ListenerContext,
    private readonly connection: Connection,
    private readonly clients: Map<string, Client>,
    private readonly door: Door,
  ) {
    const { clock, limits, topics, storage } = context;
    this.name = connection.address;
    this.framer = new Framer(this, limits.packet_size);
    this.reader = new PublishReader(topics);
    this.acknowledgements = new Acknowledgements(connection, storage, () =>
      this.drop('its messages could not be stored'),
    );
    this.timer = clock.after(limits.login_timeout, () => this.drop('it did not log in in time'));
    connection.start(this);
  }

  onBytes(bytes: Buffer, start: number, end: number): void {
    const { storage } = this.context;
    this.framer.push(bytes, start, end);
    this.acknowledgements.sync();
    if (this.connection.isOverBudget()) this.drop('it does not read what it is sent');
    if (!storage.isCongested()) return;
    this.connection.pause();
    storage.whenRelieved(() => this.connection.resume());
  }

  onPacket(bytes: Buffer, start: number, body: number, end: number): boolean {
    const { link } = this;
    if (link === undefined && bytes[start] >> 4 !== CONNECT)
      this.drop('its first packet is not CONNECT'); // [MQTT-3.1.0-1]
    else if (link !== undefined && bytes[start] >> 4 === PUBLISH) this.onPublish(link, bytes, start, body, end);
    else if (readPlainPuback(bytes, start, end) === 0) {
      const packet = parsePacket(bytes, start, end, 4);
      if (packet instanceof Violation) this.onViolation(packet);
      else if (link !== undefined) this.onControl(link, packet);
      else if (packet.cmd === 'connect') void this.onConnect(packet);
    }
    return link !== undefined && this.connection.isOpen;
  }

  onViolation({ text }: Violation): void {
    this.drop(text);
  }

  onClose(): void {
    const { link, will } = this;
    this.link = this.will = undefined;
    this.timer.cancel();
    if (link === undefined) return;
    if (this.clients.get(link.identity.clientId) === this) this.clients.delete(link.identity.clientId);
    link.close();
    if (will !== undefined) link.publish(will);
  }

  deliver(message: Message, subscription: Subscription): void {
    this.send(message, Math.min(message.qos, subscription.qos) << 1);
  }

  /** Hangs up; with a reason, says so in the log. */
  drop(reason?: string): void {
    if (!this.connection.isOpen) return;
    if (reason !== undefined) this.context.logger.warn(`mqtt: disconnected ${this.name}: ${reason}`, `mqtt ${reason}`);
    this.connection.close();
    this.onClose();
  }

  private send(message: Message, flags: number): void {
    if (this.connection.isOverBudget()) return this.drop('it does not read what it is sent');
    if ((flags & 6) !== 0) this.lastPacketId = (this.lastPacketId % 0xffff) + 1;
    this.writer.write(this.connection, message, message.topic.bytes, flags, this.lastPacketId);
  }

  private reply(packet: Packet): void {
    this.connection.write(encodePacket(packet, 4));
  }

  private refuse(returnCode: number, reason: string): void {
    this.reply({ cmd: 'connack', returnCode, sessionPresent: false });
    this.drop(reason);
  }

  private async onConnect({
    protocolVersion,
    clientId,
    username,
    password,
    will,
    keepalive = 0,
  }: IConnectPacket): Promise<void> {
    const { broker, clock } = this.context;
    const { connection } = this;
    this.name = `${quote(clientId)} at ${connection.address}`;
    if (protocolVersion === 5) return this.refuse(UNACCEPTABLE_VERSION, 'it asked for MQTT 5');
    const problem = will && topicProblem(will.topic);
    if (problem !== undefined) return this.drop(`the topic of its will ${problem}`);

    connection.pause();
    const identity = await broker.access.logIn({
      clientId,
      user: username,
      password,
      ...this.door,
    });
    if (!connection.isOpen) return;
    if (typeof identity === 'string') return this.refuse(NOT_AUTHORIZED, 'it may not log in');
    this.clients.get(clientId)?.drop('another connection took its client id'); // [MQTT-3.1.4-2]
    if (clientId !== '') this.clients.set(clientId, this);
    this.link = broker.connect(identity, this);
    this.will = will && Message.of(will.topic, will.payload, will.qos === 0 ? 0 : 1, will.retain);
    this.timer.cancel();
    let heard = -1;
    if (keepalive > 0) {
      this.timer = every(clock, keepalive * 1500, () => {
        if (heard === connection.bytesIn) this.drop('it was silent for longer than its keep-alive'); // [MQTT-3.1.2-24]
        heard = connection.bytesIn;
      });
    }
    this.reply({ cmd: 'connack', returnCode: 0, sessionPresent: false });
    connection.resume();
    this.framer.resume();
    this.acknowledgements.sync();
  }

  private onPublish(link: Link, bytes: Buffer, start: number, body: number, end: number): void {
    const { reader, context } = this;
    const violation = reader.read(bytes, start, body, end, 4);
    if (violation !== undefined) return this.onViolation(violation);
    if (reader.message.qos === 2) return this.drop('it published at QoS 2');
    const appends = context.storage.appends;
    const refusal = link.publish(reader.message);
    if (refusal !== undefined) this.drop(`its message to ${quote(reader.message.topic.name)} was refused: ${refusal}`);
    else if (reader.message.qos === 1) this.acknowledgements.add(reader.packetId, context.storage.appends !== appends);
  }

  private onControl(link: Link, packet: Packet): void {
    switch (packet.cmd) {
      case 'subscribe':
        return this.onSubscribe(link, packet);
      case 'unsubscribe':
        for (const filter of packet.unsubscriptions) link.unsubscribe(filter);
        return this.reply({ cmd: 'unsuback', messageId: packet.messageId, granted: [] });
      case 'pingreq':
        return this.reply({ cmd: 'pingresp' });
      case 'disconnect':
        this.will = undefined;
        return this.drop();
      default:
        return this.drop(`it sent ${packet.cmd.toUpperCase()} out of turn`);
    }
  }

  private onSubscribe(link: Link, { messageId, subscriptions }: ISubscribePacket): void {
    const problem = subscriptions.map(({ topic }) => filterProblem(topic)).find(Boolean);
    if (problem !== undefined) return this.drop(`its topic filter ${problem}`);
    const granted = subscriptions.map(({ topic, qos }) =>
      link.subscribe(topic, { qos: qos === 0 ? 0 : 1 }) === undefined ? Math.min(qos, 1) : SUBSCRIPTION_FAILED,
    );
    this.reply({ cmd: 'suback', messageId, granted });
    subscriptions.forEach(({ topic }, i) => {
      if (granted[i] === SUBSCRIPTION_FAILED) return;
      for (const message of link.retained(topic)) this.send(message, (Math.min(message.qos, granted[i]) << 1) | RETAIN);
    });
  }
}
