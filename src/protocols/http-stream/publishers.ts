import { matches, overlap } from '../../base/topic.ts';
import type { Link } from '../../core/link.ts';
import type { Source } from '../text-hub.ts';
import { PLAIN_TEXT, type TextContext } from '../text-link.ts';

const STATUSES = 'dev/+/status';
const DEVICE_TOPICS = ['up/#', 'log', 'status', 'result'];

/** Knows who publishes where, and ends each reader with the last publisher to its topic. */
export class Publishers {
  /** `source` is the publisher that was last found for it, which spares a search for as long as that stays. */
  private readonly readers = new Set<{ filter: string; source?: Source; end: () => void }>();
  private readonly link: Link;
  private isReviewDue = false;

  constructor(private readonly context: TextContext) {
    // The message is not read here: it is retained before it is delivered.
    this.link = context.broker.connect({ clientId: '$http-stream', trusted: true }, { deliver: this.review });
    this.link.subscribe(STATUSES, { qos: 0 });
    context.hub.sourceWatchers.add(this.review);
  }

  /** The first publisher to a topic that the filter matches: a client that has declared one, or an online device. */
  find(filter: string): Source | undefined {
    for (const source of this.context.hub.sources) if (matches(filter, source.topic)) return source;
    for (const name of this.context.broker.devices.keys()) {
      const isRead = DEVICE_TOPICS.some((rest) => overlap(filter, `dev/${name}/${rest}`));
      if (isRead && !this.isOffline(name))
        return { topic: filter, contentType: PLAIN_TEXT, isChunked: false, hasBegun: true };
    }
    return undefined;
  }

  /** Calls `end` when nobody publishes there any more, unless the function returned is called first. */
  watch(filter: string, end: () => void): () => void {
    const reader = { filter, end };
    this.readers.add(reader);
    return () => void this.readers.delete(reader);
  }

  close(): void {
    this.context.hub.sourceWatchers.delete(this.review);
    this.link.close();
  }

  private isOffline(device: string): boolean {
    for (const status of this.link.retained(`dev/${device}/status`)) return status.payload().includes('"offline"');
    return false;
  }

  /** Waits for the end of the batch, so that a publisher's last message is delivered first. */
  private readonly review = (): void => {
    if (this.readers.size === 0 || this.isReviewDue) return;
    this.isReviewDue = true;
    this.context.clock.soon(() => {
      this.isReviewDue = false;
      for (const reader of this.readers) {
        if (reader.source !== undefined && this.context.hub.sources.has(reader.source)) continue;
        reader.source = this.find(reader.filter);
        if (reader.source === undefined) reader.end();
      }
    });
  };
}
