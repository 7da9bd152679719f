import type { Clock } from '../base/clock.ts';
import { FORBIDDEN, RequestError } from '../base/errors.ts';
import { quote } from '../base/logger.ts';
import type { Message } from '../base/message.ts';
import type { Link } from '../core/link.ts';
import type { Channel } from '../log/channel.ts';
import type { Stream } from '../log/stream.ts';
import { Deliveries, type DeliveryBudget, type InFlightCount } from './deliveries.ts';
import { turnCost, TURN_BYTES } from './history.ts';

/** Stored with the channel's cursor. */
export interface ChannelSettings {
  version: 1;
  tag: string;
  exclusive: boolean;
  deleteOnExit: boolean;
  paused: boolean;
  ackTimeout: number;
  /** In the 0.11 dialect it is the channel, and not the consumer, that says whether messages are acknowledged. */
  ackRequired: boolean;
  /** The most unacknowledged messages that the channel's consumers may have together. */
  ackWindow?: number;
  /** The user who may consume and change the channel; null for anonymous clients. */
  owner: string | null;
  /** The offset that the channel was started at, or last moved to. */
  startOffset: number;
  /** Updated only with `deleteOnExit`, so that the channel is also deleted after a crash. */
  wasConsumed: boolean;
}

export function isExclusive({ exclusive, deleteOnExit }: ChannelSettings): boolean {
  return exclusive || deleteOnExit;
}

/** Why the gateway ends a consumer. */
export type CancelReason = 'quit' | 'removed' | 'not-authorized';

export interface Consumer extends InFlightCount {
  readonly link: Link;
  /** How many unacknowledged messages the consumer may have. */
  readonly window: number;
  /** If not, a message counts as acknowledged once it is sent. */
  readonly acknowledges: boolean;
  /** Whether the consumer can take a message now. When that becomes true, call `Group.wake`. */
  isReady(): boolean;
  /** Whether a message that the consumer may not read is dropped. If not, the consumer is cancelled. */
  mayDropUnreadable(): boolean;
  /** The message is as it is stored, and is valid only during the call. */
  deliver(message: Message, attempt: number): void;
  /** Called after the gateway has removed the consumer from the group. */
  cancel(reason: CancelReason): void;
}

export interface GroupHost {
  readonly name: string;
  readonly stream: Stream;
  readonly clock: Clock;
  readonly budget: DeliveryBudget;
  readonly isPaused: boolean;
  isStale(message: Message): boolean;
  removeGroup(group: Group): void;
}

/** A channel and its consumers. Each message goes to one of them, in turn, and again if it is not acknowledged. */
export class Group {
  /** The consumer that has waited longest is first. */
  readonly consumers = new Set<Consumer>();
  readonly deliveries: Deliveries;
  onClosed: (() => void) | undefined;
  private isAwake = false;

  constructor(
    readonly host: GroupHost,
    readonly name: string,
    readonly channel: Channel,
  ) {
    this.deliveries = new Deliveries(channel, host.clock, host.budget, this.wake);
    channel.onReadable = this.wake;
  }

  get settings(): Readonly<ChannelSettings> {
    return this.channel.settings as ChannelSettings;
  }

  get isPaused(): boolean {
    return this.settings.paused || this.host.isPaused;
  }

  /** The change is stored with the stream's next commit. */
  change(settings: Partial<ChannelSettings>): void {
    this.channel.settings = { ...this.settings, ...settings };
    this.host.stream.onMoved(this.channel);
    this.wake();
  }

  join(consumer: Consumer): void {
    const { deleteOnExit, wasConsumed } = this.settings;
    if (isExclusive(this.settings) && this.consumers.size > 0) {
      throw new RequestError(FORBIDDEN, `the channel ${quote(this.name)} is exclusive, and already has a consumer`);
    }
    this.consumers.add(consumer);
    this.host.budget.consumers++;
    if (deleteOnExit && !wasConsumed) this.change({ wasConsumed: true });
    this.wake();
  }

  leave(consumer: Consumer): void {
    if (!this.consumers.delete(consumer)) return;
    this.host.budget.consumers--;
    this.deliveries.requeueFor(consumer);
    if (this.consumers.size === 0) this.deliveries.releaseReadAhead();
    if (this.settings.deleteOnExit) this.host.removeGroup(this);
    else this.host.stream.saveChannels();
  }

  /** Ends every consumer, and returns how many there were. */
  quit(): number {
    const consumers = [...this.consumers];
    for (const consumer of consumers) this.cancel(consumer, 'quit');
    return consumers.length;
  }

  /** An ack that comes twice, or after the channel was moved, is ignored. */
  acknowledge(offset: number): void {
    if (this.deliveries.settle(offset)) this.wake();
  }

  moveTo(offset: number): void {
    this.deliveries.clear();
    this.channel.seek(offset);
    this.change({ startOffset: this.channel.cursor });
  }

  skipToEnd(): void {
    const { channel } = this;
    if (channel.pending > 0) channel.dropped.add('skipped', channel.pending);
    this.moveTo(this.host.stream.nextOffset);
  }

  close(): void {
    const consumers = [...this.consumers];
    this.consumers.clear();
    this.host.budget.consumers -= consumers.length;
    this.deliveries.clear();
    for (const consumer of consumers) consumer.cancel('removed');
    this.onClosed?.();
  }

  readonly wake = (): void => {
    if (this.isAwake || this.consumers.size === 0) return;
    this.isAwake = true;
    this.host.clock.soon(this.dispatch);
  };

  private readonly dispatch = (): void => {
    this.isAwake = false;
    for (let budget = TURN_BYTES; budget > 0;) {
      const consumer = this.isPaused ? undefined : this.nextConsumer();
      const message = consumer && this.deliveries.take();
      if (consumer === undefined || message === undefined) return;
      budget -= turnCost(message);
      this.offer(message, consumer);
    }
    this.wake();
  };

  private cancel(consumer: Consumer, reason: CancelReason): void {
    this.leave(consumer);
    consumer.cancel(reason);
  }

  private nextConsumer(): Consumer | undefined {
    if (this.deliveries.inFlightCount >= (this.settings.ackWindow ?? Infinity)) return undefined;
    for (const consumer of this.consumers)
      if (consumer.inFlight < consumer.window && consumer.isReady()) return consumer;
    return undefined;
  }

  private offer(message: Message, consumer: Consumer): void {
    const { deliveries, consumers } = this;
    const { offset } = message;
    if (this.host.isStale(message)) return void deliveries.settle(offset, 'expired');
    const isReadable = consumer.link.mayRead(message.topic.name);
    if (!isReadable && consumer.mayDropUnreadable()) return void deliveries.settle(offset, 'not-authorized');
    const attempt = deliveries.markSent(offset, consumer, this.settings.ackTimeout);
    if (!isReadable) return this.cancel(consumer, 'not-authorized');
    if (!consumer.acknowledges) deliveries.settle(offset);
    if (consumers.size > 1 && consumers.delete(consumer)) consumers.add(consumer);
    consumer.deliver(message, attempt);
  }
}
