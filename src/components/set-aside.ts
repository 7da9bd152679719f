import { isUtf8 } from 'node:buffer';
import type { Clock } from '../base/clock.ts';
import type { Message } from '../base/message.ts';
import type { Stream } from '../log/stream.ts';
import type { ComponentContext } from './context.ts';

/** A message that a bolt gave up on, as it is shown. */
export interface SetAsideItem {
  component: string;
  /** When it was set aside. */
  ts: number;
  reason: string;
  topic: string;
  payload: string;
  encoding?: 'base64';
}

/** The messages that bolts gave up on: `origin` is the bolt's name, and the annotation is the reason, as text. */
export class SetAside {
  private constructor(
    private readonly stream: Stream,
    private readonly clock: Clock,
  ) {}

  /** They are kept, however old, until their share of the quota is full. */
  static async open({ storage, clock }: ComponentContext): Promise<SetAside> {
    const policy = { whenFull: 'drop-oldest', awaitsChannels: true } as const;
    return new SetAside(await storage.openStream('components/set-aside', 'set-aside', policy), clock);
  }

  add(component: string, reason: string, message: Message): void {
    message.origin = component;
    message.annotations = Buffer.from(reason);
    message.stamp(this.clock);
    this.stream.append(message);
  }

  /** Oldest first. */
  async *items(): AsyncIterable<SetAsideItem> {
    const reader = this.stream.read(0);
    for (;;) {
      const message = reader.next();
      if (message !== undefined) yield itemOf(message);
      else if (reader.needsLoad()) await reader.records.load();
      else return;
    }
  }
}

function itemOf(message: Message): SetAsideItem {
  const { origin, wallMs, annotations, topic } = message;
  const encoding = isUtf8(message.payload()) ? undefined : 'base64';
  const payload = message.payload().toString(encoding);
  return { component: origin, ts: wallMs, reason: annotations.toString(), topic: topic.name, payload, encoding };
}
