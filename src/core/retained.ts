import { ownedCopy } from '../base/bytes.ts';
import { Message, type QoS } from '../base/message.ts';
import { matches } from '../base/topic.ts';
import type { Store } from '../log/store.ts';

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
  /** Those that are not stored. Only devices have them, which bounds the table. */
  private readonly volatile = new Map<string, SavedRetained>();

  constructor(private readonly store: Store<SavedRetained>) {}

  get count(): number {
    return this.store.size + this.volatile.size;
  }

  hasRoomFor(message: Message): boolean {
    return message.start === message.end || this.store.hasRoomFor(message.topic.name);
  }

  /** Keeps a stamped message; an empty one clears its topic [MQTT-3.3.1-10]. */
  keep(message: Message, stored: boolean): void {
    const { qos, expirySeconds, wallMs, monotonicMs, bootId, clockTrusted } = message;
    const topic = message.topic.name;
    const payload = ownedCopy(message.bytes, message.start, message.end);
    this.volatile.delete(topic);
    if (payload.length === 0 || !stored) this.store.delete(topic);
    if (payload.length === 0) return;
    const properties = ownedCopy(message.properties);
    const saved = { payload, qos, properties, expirySeconds, wallMs, monotonicMs, bootId, clockTrusted };
    (stored ? this.store : this.volatile).set(topic, saved);
  }

  *matching(filter: string): Iterable<Message> {
    const topics = /[+#]/.test(filter) ? [...this.volatile, ...this.store.entries()].map(([topic]) => topic) : [filter];
    for (const topic of topics) {
      const saved = matches(filter, topic) ? (this.volatile.get(topic) ?? this.store.get(topic)) : undefined;
      if (saved === undefined) continue;
      const { payload, ...fields } = saved;
      yield Object.assign(Message.of(topic, payload, saved.qos, true), fields);
    }
  }
}
