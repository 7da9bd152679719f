import type { Message, QoS } from '../../base/message.ts';
import type { Terms } from '../../core/sessions/addresses.ts';
import type { Session } from '../../core/sessions/session.ts';
import type { ListenerContext } from '../listener.ts';

/** How far ahead of its client a stored session's queue is filled. */
const MAX_QUEUED_AHEAD = 256;
/** Each filter may be compared with every retained topic, so other clients get a turn after this many. */
const FILTERS_PER_TURN = 16;

interface Feed {
  readonly messages: Iterator<Message>;
  readonly qos: QoS;
  readonly identifiers: readonly number[];
  isStarted: boolean;
}

/** The retained messages that new subscriptions are due, taken only as fast as the client reads: there may be megabytes. */
export class RetainedFeed {
  private readonly feeds = new Map<string, Feed>();
  private isResting = false;

  /** `send` takes those that are not for a stored session's queue. */
  constructor(
    private readonly context: ListenerContext,
    private readonly session: Session,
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
    if (this.feeds.size === 0 || this.isResting) return;
    const { session, context } = this;
    let count = 0;
    for (const [filter, feed] of this.feeds) {
      if (++count > FILTERS_PER_TURN) return context.clock.soon(this.rest());
      do {
        const { outlet, mailbox } = session;
        const isAhead = (mailbox?.unsent ?? 0) >= MAX_QUEUED_AHEAD || outlet?.waitingCount !== 0;
        if (!feed.isStarted || isAhead || !outlet.isReady()) return;
        if (mailbox !== undefined && context.storage.isCongested()) return context.storage.whenRelieved(this.rest());
      } while (this.step(feed));
      this.feeds.delete(filter);
    }
  }

  /** The connection has ended. What a stored session is still due goes to its queue, as far as the disk takes it at once. */
  finish(): void {
    const { session, context } = this;
    for (const feed of session.mailbox === undefined ? [] : this.feeds.values()) {
      while (feed.qos > 0 && !context.storage.isCongested() && this.step(feed));
      while (feed.qos > 0 && feed.messages.next().done !== true) session.lose('too-slow', 1);
    }
    this.feeds.clear();
  }

  /** Stops until the function returned is called. */
  private rest(): () => void {
    this.isResting = true;
    return () => {
      this.isResting = false;
      this.pump();
    };
  }

  private step(feed: Feed): boolean {
    const { session } = this;
    const next = feed.messages.next();
    if (next.done === true) return false;
    const message = next.value;
    const terms = { qos: Math.min(message.qos, feed.qos) as QoS, retain: true, identifiers: feed.identifiers };
    if (session.mailbox !== undefined && terms.qos > 0) session.enqueue(message, terms);
    else if (session.outlet !== undefined) {
      message.expirySeconds = message.secondsLeft(this.context.clock);
      this.send(message, terms);
    }
    return true;
  }
}
