import type { Clock, Timer } from '../base/clock.ts';
import type { TableMemory } from '../base/memory.ts';
import type { Message } from '../base/message.ts';
import type { Channel } from '../log/channel.ts';
import type { MessageReader } from '../log/message-reader.ts';
import { READ_AHEAD_BYTES } from '../log/reader.ts';

/** How far a channel runs ahead of its oldest unacknowledged message. A restart repeats at most this many. */
export const MAX_OUTSTANDING = 65536;
/** How far it may run even while the deliveries of all the channels have filled their memory. */
const MIN_OUTSTANDING = 16;
/** Roughly what V8 takes for a `Delivery`, and for the channel's record of an outstanding message. */
const DELIVERY_BYTES = 170;
const TICKET_BYTES = 24;
/** With more consumers than this, each channel reads less from the disk at once. */
const FULL_SPEED_CONSUMERS = 32;
const MIN_READ_AHEAD_BYTES = 4096;
/** Up to this many messages ahead, reading on is cheaper than seeking. */
const NEAR = 4096;

/** What the channels of all the streams share. */
export interface DeliveryBudget {
  readonly memory: TableMemory;
  /** What to call when `memory` has room again. */
  readonly throttled: Set<() => void>;
  consumers: number;
}

/** How many unacknowledged messages one consumer has. */
export interface InFlightCount {
  inFlight: number;
}

interface Delivery {
  readonly offset: number;
  readonly ticket: number;
  attempts: number;
  consumer: InFlightCount | undefined;
  dueMs: number;
}

/** A channel's unacknowledged messages. Only offsets are kept: a redelivery reads the message from the log again. */
export class Deliveries {
  private readonly unsettled = new Map<number, Delivery>();
  /** The deliveries that are with a consumer, in order of deadline. */
  private readonly inFlight = new Set<Delivery>();
  /** The deliveries to send again, the oldest last. Some may have been settled since they were requeued. */
  private requeued: Delivery[] = [];
  private lastTaken = -1;
  private reader: MessageReader | undefined;
  private isLoading = false;
  private countedBytes = 0;
  private timer: Timer | undefined;

  /** `onReadable` is called when `take`, having returned nothing, may have more. */
  constructor(
    private readonly channel: Channel,
    private readonly clock: Clock,
    private readonly budget: DeliveryBudget,
    private readonly onReadable: () => void,
  ) {}

  get size(): number {
    return this.unsettled.size;
  }

  get inFlightCount(): number {
    return this.inFlight.size;
  }

  /** The next message to send, valid until the next call. `markSent` or `settle` must follow. */
  take(): Message | undefined {
    const { channel, budget } = this;
    const again = this.takeRequeued();
    if (again !== undefined || this.requeued.length > 0 || channel.outstanding >= MAX_OUTSTANDING) return again;
    if (channel.outstanding >= MIN_OUTSTANDING && budget.memory.isFull()) {
      budget.throttled.add(this.onReadable);
      return undefined;
    }
    channel.readAheadBytes = this.readAheadBytes();
    const message = channel.next();
    if (message === undefined) return undefined;
    const { offset } = message;
    this.lastTaken = offset;
    this.unsettled.set(offset, { offset, ticket: channel.lastTicket, attempts: 0, consumer: undefined, dueMs: 0 });
    this.countMemory();
    return message;
  }

  /** Starts the ack timeout of the message that was just taken. Returns the number of this attempt. */
  markSent(offset: number, consumer: InFlightCount, timeoutMs: number): number {
    const delivery = this.unsettled.get(offset);
    if (delivery === undefined) throw new Error(`offset ${offset} was sent without being taken`);
    delivery.consumer = consumer;
    delivery.dueMs = this.clock.monotonicMs() + timeoutMs;
    consumer.inFlight++;
    this.inFlight.add(delivery);
    this.timer ??= this.clock.after(timeoutMs, this.requeueOverdue);
    return ++delivery.attempts;
  }

  /** Acknowledges a message, or with a reason drops it. Returns false if the message is not outstanding. */
  settle(offset: number, reason?: string): boolean {
    const delivery = this.unsettled.get(offset);
    if (delivery === undefined) return false;
    this.unsettled.delete(offset);
    this.release(delivery);
    if (reason === undefined) this.channel.acknowledge(delivery.ticket);
    else this.channel.drop(delivery.ticket, reason);
    this.countMemory();
    return true;
  }

  has(offset: number): boolean {
    return this.unsettled.has(offset);
  }

  /** Whether a message that the channel selects has been sent since the channel was last opened or moved. */
  wasTaken(offset: number): boolean {
    return offset <= this.lastTaken;
  }

  /** Requeues every message that the consumer has not acknowledged. */
  requeueFor(consumer: InFlightCount): void {
    if (consumer.inFlight > 0) this.requeue([...this.inFlight].filter((delivery) => delivery.consumer === consumer));
  }

  /** For a channel whose last consumer has left. */
  releaseReadAhead(): void {
    this.reader = undefined;
    this.channel.releaseReadAhead();
  }

  /** Forgets every outstanding message, for a channel that has been moved or closed. */
  clear(): void {
    for (const delivery of this.inFlight) this.release(delivery);
    this.unsettled.clear();
    this.requeued = [];
    this.lastTaken = -1;
    this.timer?.cancel();
    this.timer = this.reader = undefined;
    this.budget.throttled.delete(this.onReadable);
    this.countMemory();
  }

  private countMemory(): void {
    const { size } = this.unsettled;
    const bytes = size === 0 ? 0 : size * DELIVERY_BYTES + this.channel.outstanding * TICKET_BYTES;
    const { memory, throttled } = this.budget;
    memory.add(bytes - this.countedBytes);
    this.countedBytes = bytes;
    if (throttled.size === 0 || memory.isFull()) return;
    for (const wake of throttled) wake();
    throttled.clear();
  }

  private readAheadBytes(): number {
    const share = FULL_SPEED_CONSUMERS / Math.max(FULL_SPEED_CONSUMERS, this.budget.consumers);
    return Math.max(MIN_READ_AHEAD_BYTES, Math.floor(READ_AHEAD_BYTES * share));
  }

  private release(delivery: Delivery): void {
    if (delivery.consumer !== undefined) delivery.consumer.inFlight--;
    delivery.consumer = undefined;
    this.inFlight.delete(delivery);
  }

  private requeue(deliveries: Delivery[]): void {
    for (const delivery of deliveries) this.release(delivery);
    const waiting = this.requeued.filter(({ offset }) => this.unsettled.has(offset));
    this.requeued = waiting.concat(deliveries).sort((a, b) => b.offset - a.offset);
    this.onReadable();
  }

  private readonly requeueOverdue = (): void => {
    const nowMs = this.clock.monotonicMs();
    const overdue: Delivery[] = [];
    this.timer = undefined;
    for (const delivery of this.inFlight) {
      if (delivery.dueMs > nowMs) {
        this.timer = this.clock.after(delivery.dueMs - nowMs, this.requeueOverdue);
        break;
      }
      overdue.push(delivery);
    }
    if (overdue.length > 0) this.requeue(overdue);
  };

  private takeRequeued(): Message | undefined {
    for (let last = this.requeued.at(-1); last !== undefined && !this.isLoading; last = this.requeued.at(-1)) {
      const reader = this.unsettled.has(last.offset) ? this.readerAt(last.offset) : undefined;
      const message = reader?.next();
      if (message === undefined && reader?.needsLoad() === true) return this.load(reader);
      this.requeued.pop();
      if (message?.offset === last.offset) return message;
      this.settle(last.offset, this.channel.whyMissing(last.offset));
    }
    if (this.requeued.length === 0) this.reader = undefined;
    return undefined;
  }

  private readerAt(offset: number): MessageReader {
    const { reader } = this;
    const isNear = reader !== undefined && reader.offset <= offset && offset - reader.offset <= NEAR;
    if (isNear) reader.offset = offset;
    this.reader = isNear ? reader : this.channel.read(offset);
    return this.reader;
  }

  private load(reader: MessageReader): undefined {
    this.isLoading = true;
    reader.records.readAheadBytes = this.readAheadBytes();
    void reader.records.load().then(() => {
      this.isLoading = false;
      this.onReadable();
    });
    return undefined;
  }
}
