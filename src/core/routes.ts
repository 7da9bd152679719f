import type { Topic } from '../base/topic.ts';
import type { Stream } from '../log/stream.ts';
import { FilterTree } from './filter-tree.ts';
import type { Endpoint, Link, Subscription } from './link.ts';

export interface Recipient extends Subscription {
  readonly endpoint: Endpoint;
}

/** All that follows from a topic, worked out once. */
export interface Route {
  readonly streams: readonly Stream[];
  /** One for each link that may read the topic. */
  readonly recipients: readonly Recipient[];
  readonly isCommand: boolean;
  /** The last link that was allowed to publish here, which spares the check for its next message. */
  writer: Link | undefined;
}

/** Who wants each topic. Routes are cached by topic, and any change empties the cache. */
export class Routes {
  subscriptionCount = 0;
  private readonly recipients = new FilterTree<Recipient>();
  private readonly captures = new FilterTree<{ stream: Stream }>();
  private cache = new WeakMap<Topic, Route>();
  private lastTopic: Topic | undefined;
  private lastRoute: Route | undefined;

  add(recipient: Recipient): void {
    this.recipients.add(recipient.filter, recipient);
    this.subscriptionCount++;
    this.invalidate();
  }

  remove(recipient: Recipient): void {
    this.recipients.remove(recipient.filter, recipient);
    this.subscriptionCount--;
    this.invalidate();
  }

  /** Has `stream` store what the filters match, until the function returned is called. */
  capture(stream: Stream, filters: readonly string[]): () => void {
    const capture = { stream };
    for (const filter of filters) this.captures.add(filter, capture);
    this.invalidate();
    return () => {
      for (const filter of filters) this.captures.remove(filter, capture);
      this.invalidate();
    };
  }

  invalidate(): void {
    this.cache = new WeakMap();
    this.lastTopic = this.lastRoute = undefined;
  }

  of(topic: Topic): Route {
    if (topic === this.lastTopic && this.lastRoute !== undefined) return this.lastRoute;
    let route = this.cache.get(topic);
    if (route === undefined) this.cache.set(topic, (route = this.workOut(topic.name)));
    this.lastTopic = topic;
    return (this.lastRoute = route);
  }

  private workOut(topic: string): Route {
    const best = new Map<Link, Recipient>();
    for (const recipient of this.recipients.matching(topic)) {
      if (recipient.qos > (best.get(recipient.link)?.qos ?? -1)) best.set(recipient.link, recipient); // [MQTT-3.3.5-1]
    }
    return {
      streams: [...new Set(this.captures.matching(topic).map(({ stream }) => stream))],
      recipients: [...best.values()].filter(({ link }) => link.mayRead(topic)),
      isCommand: /^dev\/[^/]+\/down(\/|$)/.test(topic),
      writer: undefined,
    };
  }
}

export function ownerOf(topic: string): string | undefined {
  return /^dev\/([^/]+)\/(up(\/|$)|status$|result$)/.exec(topic)?.[1];
}
