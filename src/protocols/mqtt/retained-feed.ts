import type { Clock } from '../../base/clock.ts';
import type { Message, QoS } from '../../base/message.ts';
import type { Terms } from '../../core/sessions/addresses.ts';
import type { Session } from '../../core/sessions/session.ts';

/** How far ahead of its client a stored session's queue is filled. */
const MAX_QUEUED_AHEAD = 256;

interface Feed {
  readonly messages: Iterator<Message>;
  readonly qos: QoS;
  readonly identifiers: readonly number[];
  isStarted: boolean;
}

/** The retained messages that new subscriptions are due, taken only as fast as the client reads: there may be megabytes. */
export class RetainedFeed {
  private readonly feeds = new Map<string, Feed>();

  /** `send` takes those that are not for a stored session's queue. */
  constructor(
    private readonly session: Session,
    private readonly clock: Clock,
    private readonly send: (message: Message, terms: Terms) => void,
  ) {}

  /** They wait for `start`, so that they follow the SUBACK. */
  add(filter: string, qos: QoS, identifier: number | undefined): void {
    const messages = this.session.link.retained(filter)[Symbol.iterator]();
    this.feeds.set(filter, {
      messages,
      qos,
      identifiers: identifier === undefined ? [] : [identifier],
      isStarted: false,
    });
  }

  start(filters: readonly string[]): void {
    for (const feed of filters.map((filter) => this.feeds.get(filter))) if (feed !== undefined) feed.isStarted = true;
    this.pump();
  }

  remove(filter: string): void {
    this.feeds.delete(filter);
  }

  pump(): void {
    if (this.feeds.size === 0) return;
    const { session } = this;
    for (const [filter, feed] of this.feeds) {
      do {
        const isAhead = (session.mailbox?.unsent ?? 0) >= MAX_QUEUED_AHEAD;
        if (!feed.isStarted || isAhead || session.outlet?.isReady() !== true) return;
      } while (this.step(feed));
      this.feeds.delete(filter);
    }
  }

  /** The connection has ended. What a stored session is still due goes to its queue. */
  finish(): void {
    for (const feed of this.feeds.values())
      while (this.session.mailbox !== undefined && feed.qos > 0 && this.step(feed));
    this.feeds.clear();
  }

  private step(feed: Feed): boolean {
    const { session } = this;
    const next = feed.messages.next();
    if (next.done === true) return false;
    const message = next.value;
    const terms = { qos: Math.min(message.qos, feed.qos) as QoS, retain: true, identifiers: feed.identifiers };
    if (session.mailbox !== undefined && terms.qos > 0) session.enqueue(message, terms);
    else if (session.outlet !== undefined) {
      message.expirySeconds = message.secondsLeft(this.clock);
      this.send(message, terms);
    }
    return true;
  }
}
