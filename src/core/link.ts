import type { Message, QoS } from '../base/message.ts';
import type { Identity } from './access.ts';

/** Why the core did not take a message or a subscription. */
export type Refusal = 'not-authorized' | 'quota-exceeded' | 'too-many-hops';

export interface SubscribeOptions {
  readonly qos: QoS;
  /** The link does not hear what it publishes itself. */
  readonly noLocal?: boolean;
}

export interface Subscription extends SubscribeOptions {
  readonly link: Link;
  readonly filter: string;
}

/** The far side of a link, which an adapter implements. */
export interface Endpoint {
  /**
   * A message for the link: once, however many of its subscriptions match, with the one of highest QoS. A reading comes
   * with its envelope. The message is valid only during the call. The endpoint may publish, or close the link.
   */
  deliver(message: Message, subscription: Subscription): void;
  /** A reload removed the link's user or changed their password: hang up. */
  onRevoked?(): void;
}

/** How every client, device, upstream and component meets the core. */
export interface Link {
  readonly identity: Identity;

  /**
   * Routes a message whose topic is legal. To acknowledge it, note whether `Storage.appends` rose during the call, and
   * if so wait for `Storage.whenSynced`.
   */
  publish(message: Message): Refusal | undefined;

  /** Adds or replaces the subscription to a legal filter. */
  subscribe(filter: string, options: SubscribeOptions): Refusal | undefined;

  /** Returns whether there was such a subscription. */
  unsubscribe(filter: string): boolean;

  /** The retained messages that match and that the link may read. Each is valid until the next is taken. */
  retained(filter: string): Iterable<Message>;

  /** For records that are read back from a stream, and for what is allowed without being published. */
  mayRead(topic: string): boolean;
  mayWrite(topic: string): boolean;

  /**
   * Makes this the only link that publishes the device's `up`, `status` and `result`, until it closes. What it retains
   * is not stored, so a status never outlives the gateway. Returns false if another link has the name.
   */
  claimDevice(name: string): boolean;

  close(): void;
}
