import { ownedCopy } from '../base/bytes.ts';
import type { Clock } from '../base/clock.ts';
import { Message, NEVER_EXPIRES, type QoS } from '../base/message.ts';
import type { Store } from '../log/store.ts';
import type { Recipient } from './routes.ts';
import { TopicIndex } from './topic-index.ts';

const SWEEP_INTERVAL_MS = 10_000;

/** A retained message as it is stored, under its topic. */
export interface SavedRetained {
  payload: Buffer;
  qos: QoS;
  properties: Buffer;
  expirySeconds: number;
  wallMs: number;
  monotonicMs: number;
  bootId: number;
  clockTrusted: boolean;
}

/** The last retained message of each topic. */
export class Retained {
  /** Those that are not stored. Only devices' statuses and `$SYS` are, which bounds the table. */
  private readonly volatile = new Map<string, SavedRetained>();
  /** Built for the first wildcard that is asked about, so that the start does not wait for it. */
  private index: TopicIndex | undefined;
  private nextSweepMs = 0;
  /** The topics whose message nobody may see until it is synced, with the subscriptions that have asked for it meanwhile. */
  private readonly withheld = new Map<string, Recipient[]>();

  constructor(
    private readonly clock: Clock,
    private readonly store: Store<SavedRetained>,
  ) {}

  get count(): number {
    return this.store.size + this.volatile.size;
  }

  hasRoomFor(message: Message): boolean {
    if (message.start === message.end || this.store.hasRoomFor(message.topic.name)) return true;
    // One that has expired goes when it is next looked at, so look at them all; but not for each refusal.
    if (this.clock.monotonicMs() < this.nextSweepMs) return false;
    this.nextSweepMs = this.clock.monotonicMs() + SWEEP_INTERVAL_MS;
    for (const [topic, { expirySeconds }] of this.store.entries())
      if (expirySeconds !== NEVER_EXPIRES) this.find(topic);
    return this.store.hasRoomFor(message.topic.name);
  }

  /** Keeps a stamped message that there is room for; an empty one clears its topic [MQTT-3.3.1-10]. */
  keep(message: Message, stored: boolean): void {
    const { qos, expirySeconds, wallMs, monotonicMs, bootId, clockTrusted } = message;
    const topic = message.topic.name;
    const payload = ownedCopy(message.bytes, message.start, message.end);
    if (payload.length === 0) return this.forget(topic);
    this.withheld.delete(topic);
    (stored ? this.volatile : this.store).delete(topic);
    this.index?.add(topic);
    const properties = ownedCopy(message.properties);
    const saved = { payload, qos, properties, expirySeconds, wallMs, monotonicMs, bootId, clockTrusted };
    if (stored) this.store.update(topic, saved);
    else this.volatile.set(topic, saved);
  }

  /** Hides the message just kept until `reveal` is given the list that this returns, which gathers those who ask for it. */
  withhold(topic: string): readonly Recipient[] {
    const latecomers: Recipient[] = [];
    this.withheld.set(topic, latecomers);
    return latecomers;
  }

  /** Returns false if the message has been replaced since: the latecomers were then sent the newer one. */
  reveal(topic: string, latecomers: readonly Recipient[]): boolean {
    return this.withheld.get(topic) === latecomers && this.withheld.delete(topic);
  }

  /** Whether the topic's message is withheld. If so, `subscription` is sent it when it is revealed. */
  withholds(topic: string, subscription: Recipient | undefined): boolean {
    const latecomers = this.withheld.get(topic);
    if (latecomers === undefined || subscription === undefined) return latecomers !== undefined;
    const { link, filter } = subscription;
    const stale = latecomers.findIndex((one) => !one.link.isOpen || (one.link === link && one.filter === filter));
    latecomers[stale < 0 ? latecomers.length : stale] = subscription.forRetained();
    return true;
  }

  /** Clears a topic, and tells nobody. */
  forget(topic: string): void {
    this.withheld.delete(topic);
    this.volatile.delete(topic);
    this.store.delete(topic);
    this.index?.delete(topic);
  }

  /** The topics are those there at the first step; each message is the latest when its turn comes. */
  *matching(filter: string): Iterable<Message> {
    for (const topic of /[+#]/.test(filter) ? this.indexed().matching(filter) : [filter]) {
      const message = this.find(topic);
      if (message !== undefined) yield message;
    }
  }

  private indexed(): TopicIndex {
    if (this.index === undefined) {
      this.index = new TopicIndex();
      for (const topic of [...this.volatile.keys(), ...this.store.keys()]) this.index.add(topic);
    }
    return this.index;
  }

  private find(topic: string): Message | undefined {
    const saved = this.volatile.get(topic) ?? this.store.get(topic);
    if (saved === undefined) return undefined;
    const { payload, ...fields } = saved;
    const message = Object.assign(Message.of(topic, payload, saved.qos, true), fields);
    if (message.secondsLeft(this.clock) !== 0) return message;
    this.forget(topic); // [MQTT-3.3.2-5]
    return undefined;
  }
}
