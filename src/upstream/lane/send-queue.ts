import { Message } from '../../base/message.ts';
import type { Channel } from '../../log/channel.ts';
import { TemplateError } from '../../readings/templates/template.ts';
import { MAX_IN_FLIGHT } from '../config.ts';
import { Batcher, CANARY, ENCODING, type InflightEntry, type OutgoingPublish } from '../encode/batcher.ts';
import { Rewriter, THINNED, type MinInterval } from '../encode/rewriter.ts';
import type { FirstLane } from './first-lane.ts';
import type { Uplink } from './lane.ts';

/** An urgent message cannot pass a batch on its way, nor a budget send half of one. This takes under a second at 20 KB/s. */
const MAX_METERED_BATCH_BYTES = 16 * 1024;

/** Names a stored message across connections. */
export function messageName(channel: Channel, offset: number | undefined): string {
  return `${offset} ${channel.name}`;
}

/** What may be sent. Urgent messages are the gateway's own and those of the first lane. */
export type Scope = 'gateway-messages' | 'urgent' | 'all';

/**
 * Picks what one connection sends next: gateway messages, the first lane, retries, and then the journal. Settles the
 * messages that it skips.
 */
export class SendQueue {
  /** Of the message that `next` last returned. */
  entry: InflightEntry = 0;
  /** When `next`, having returned nothing, will have a batch. */
  dueMs = Infinity;
  private readonly rewriter: Rewriter;
  private readonly batcher: Batcher | undefined;
  private returned: { message: Message; entry: InflightEntry } | undefined;

  constructor(
    private readonly uplink: Uplink,
    maxPacketBytes: number,
  ) {
    const { config, context, addressing, batchFormat, budget, lane } = uplink;
    const meteredBytes = (lane.first ?? budget) === undefined ? Infinity : MAX_METERED_BATCH_BYTES;
    const batchBytes = Math.min(maxPacketBytes, config.max_in_flight_size ?? Infinity, meteredBytes);
    this.rewriter = new Rewriter(config, context.id, addressing);
    this.batcher = config.batch && batchFormat && new Batcher(batchFormat, config.batch.max_messages, batchBytes);
    if (lane.poisonDetector.slowStart) this.batcher?.startSmall();
  }

  /** After `next` has returned nothing: whether that is because no message is left to take. */
  get hasCaughtUp(): boolean {
    const { pending, outstanding } = this.uplink.lane.channel;
    return pending <= outstanding && this.batcher?.hasClosed !== true;
  }

  /** The next message for the cloud, valid until the next call. */
  next(scope: Scope, storedFirst: boolean): Message | undefined {
    const { gatewayMessages, lane } = this.uplink;
    const defersGatewayMessages = storedFirst && scope === 'all' && lane.channel.pending > 0;
    const gatewayMessage = gatewayMessages.count > 0 && !defersGatewayMessages ? gatewayMessages.take() : undefined;
    if (gatewayMessage !== undefined) return this.unwrap({ message: gatewayMessage, channel: undefined, tickets: [] });
    if (scope === 'gateway-messages') return undefined;
    const urgent = lane.first && this.nextFirst(lane.first);
    // After a restart the first lane is read from the disk, and the backlog must not pass it meanwhile.
    if (urgent !== undefined || scope === 'urgent' || lane.first?.channel.isLoading === true) return urgent;
    const stored = this.nextStored();
    // All that is pending may be waiting to fill a batch.
    const isIdle = stored === undefined && defersGatewayMessages && this.dueMs < Infinity;
    return isIdle ? this.next('gateway-messages', false) : stored;
  }

  isUrgent(entry: InflightEntry): boolean {
    if (typeof entry === 'number') return false;
    return entry.channel === undefined || entry.channel === this.uplink.lane.first?.channel;
  }

  /** Takes back the ordinary message that `next` last returned. It will be the next ordinary one again. */
  putBack(message: Message, entry: InflightEntry): void {
    this.returned = { message: message.copy(), entry };
  }

  private nextFirst({ channel, backlog, minInterval }: FirstLane): Message | undefined {
    for (let stored = take(channel); stored !== undefined; stored = take(channel)) {
      backlog.onTaken(stored);
      const message = this.rewriteOrSettle(channel, stored, minInterval);
      if (message !== undefined) return this.unwrap({ message, channel, tickets: [channel.lastTicket] });
    }
    return undefined;
  }

  private nextStored(): Message | undefined {
    const { returned } = this;
    if (returned !== undefined) {
      this.returned = undefined;
      this.entry = returned.entry;
      return returned.message;
    }
    const { deadLetters, channel } = this.uplink.lane;
    this.dueMs = Infinity;
    for (;;) {
      if (this.batcher?.hasClosed === true) return this.nextBatched(this.batcher);
      const { retrying } = deadLetters;
      const retried = retrying && take(retrying);
      const stored = retried ?? take(channel);
      if (stored !== undefined) {
        const message = this.prepare(retrying && retried ? retrying : channel, stored);
        if (message !== undefined) return message;
      } else if (!this.closeBatches()) return undefined;
    }
  }

  private nextBatched(batcher: Batcher): Message | undefined {
    const outgoing = batcher.take();
    if (outgoing !== ENCODING) return outgoing && this.unwrap(outgoing);
    this.dueMs = this.uplink.context.clock.monotonicMs();
    return undefined;
  }

  /** A copy of another stored message, in the form that the cloud expects. Undefined if there is none to be had. */
  async canary(): Promise<Message | undefined> {
    const { context, lane } = this.uplink;
    const stored = await lane.canaries.find(lane.poisonDetector.mayOvertake);
    if (stored === undefined) return undefined;
    const rewritten = stored.secondsLeft(context.clock) === 0 ? undefined : this.rewriter.rewrite(stored, undefined);
    if (!(rewritten instanceof Message)) {
      lane.canaries.onRefused();
      return undefined;
    }
    const message = (this.batcher?.wrap(rewritten, this.rewriter.isBatchable) ?? rewritten).copy();
    message.retain = false;
    return message;
  }

  acknowledge(entry: InflightEntry): void {
    if (typeof entry === 'number') return this.uplink.lane.channel.acknowledge(entry);
    if (entry.batch !== undefined) {
      this.batcher?.onAnswered(entry.batch);
      if (this.batcher?.resendIfEarly(entry.batch) === true) return;
    }
    for (const ticket of entry.tickets) entry.channel?.acknowledge(ticket);
    if (entry.channel !== undefined) return;
    const { context, config, addressing } = this.uplink;
    context.controlPlaneOf(config.name)?.onAcknowledged(addressing.localTopic(entry.topic) ?? '');
  }

  /** A batch is sent again in halves, so that in the end only the message at fault is set aside. */
  refuse(entry: InflightEntry, reason: string): void {
    const { lane, faults } = this.uplink;
    const { channel, tickets, topic, batch } = this.expand(entry);
    if (batch !== undefined) this.batcher?.onAnswered(batch);
    if (channel === undefined) faults.warn({ text: `${topic} was not sent: ${reason}` }, 'gateway message');
    else if (batch !== undefined && tickets.length > 1) this.batcher?.split(batch);
    else lane.deadLetters.add(channel, tickets[0], reason);
  }

  /**
   * Whether the broker, by taking this entry, shows that what it denied is at fault. Packed batches share one topic, and
   * a missing right to it must not set every message aside. So there only another batch shows it.
   */
  showsDenialIsSpecific(entry: InflightEntry): boolean {
    return this.uplink.config.batch?.format !== 'packed' || entry === CANARY || this.expand(entry).batch !== undefined;
  }

  /** The name of the stored message that an entry stands for, if it stands for just one. */
  nameOf(entry: InflightEntry): string | undefined {
    const { channel, tickets } = this.expand(entry);
    return channel === undefined || tickets.length > 1 ? undefined : messageName(channel, channel.offsetOf(tickets[0]));
  }

  private expand(entry: InflightEntry): Exclude<InflightEntry, number> {
    return typeof entry === 'number' ? { topic: '', channel: this.uplink.lane.channel, tickets: [entry] } : entry;
  }

  private unwrap({ message, channel, tickets, batch }: OutgoingPublish): Message {
    this.entry = { topic: message.topic.name, channel, tickets, batch };
    return message;
  }

  /** The message for the cloud. If the message is not to be sent, settles its ticket and returns undefined. */
  private rewriteOrSettle(from: Channel, stored: Message, minInterval: MinInterval | undefined): Message | undefined {
    const { poisonDetector: detector, deadLetters } = this.uplink.lane;
    const ticket = from.lastTicket;
    const reason = detector.hasMarks ? detector.reasonToSetAside(messageName(from, stored.offset), stored) : undefined;
    if (deadLetters.dropIfKept(from, ticket, stored.offset)) return undefined;
    if (stored.secondsLeft(this.uplink.context.clock) === 0) from.drop(ticket, 'expired');
    else if (reason !== undefined) deadLetters.add(from, ticket, reason);
    else {
      const message = this.rewriter.rewrite(stored, minInterval);
      if (message === THINNED) from.drop(ticket, 'min-interval');
      else if (message instanceof TemplateError) deadLetters.add(from, ticket, message.message);
      else return message;
    }
    return undefined;
  }

  /** Returns the message if it can go at once. */
  private prepare(from: Channel, stored: Message): Message | undefined {
    const { uplink, batcher, rewriter } = this;
    const ticket = from.lastTicket;
    const isJournal = from === uplink.lane.channel;
    const arrivalMs = isJournal ? uplink.lane.backlog.onTaken(stored) : 0;
    const message = this.rewriteOrSettle(from, stored, isJournal ? uplink.lane.minInterval : undefined);
    if (message === undefined) return undefined;
    if (batcher !== undefined) {
      batcher.add(message, rewriter.isBatchable, from, ticket, arrivalMs + (uplink.config.batch?.max_delay ?? 0));
      return undefined;
    }
    if (!isJournal) return this.unwrap({ message, channel: from, tickets: [ticket] });
    this.entry = ticket;
    return message;
  }

  /** Closes the batches that are due, once the channels are empty. Returns whether a PUBLISH is now ready. */
  private closeBatches(): boolean {
    const { batcher, uplink } = this;
    if (batcher === undefined) return false;
    const { channel } = uplink.lane;
    // A PUBACK or a read from the disk will bring more, so a backlog's batch need not go half full: unless it holds the
    // oldest ticket, without which no other can be had.
    if (channel.outstanding >= MAX_IN_FLIGHT) batcher.closeFrom(channel, channel.lastTicket - channel.outstanding + 1);
    else if (!channel.isLoading) this.dueMs = batcher.closeDue(uplink.context.clock.monotonicMs());
    return batcher.hasClosed;
  }
}

function take(channel: Channel): Message | undefined {
  return channel.outstanding < MAX_IN_FLIGHT ? channel.next() : undefined;
}
