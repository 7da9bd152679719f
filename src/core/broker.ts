import type { Clock } from '../base/clock.ts';
import { Counts } from '../base/counts.ts';
import { EnvelopeRenderer } from '../base/envelope.ts';
import { type Limits, MAX_HOPS } from '../base/limits.ts';
import { BARE, type Message } from '../base/message.ts';
import { Queue } from '../base/queue.ts';
import type { Storage } from '../log/storage.ts';
import type { Store } from '../log/store.ts';
import type { Stream } from '../log/stream.ts';
import { type Access, type Identity, OPEN_ACCESS } from './access.ts';
import type { Endpoint, Link, Refusal, SubscribeOptions } from './link.ts';
import { Retained, type SavedRetained } from './retained.ts';
import { ownerOf, type Recipient, type Route, Routes } from './routes.ts';

const NO_ENDPOINT: Endpoint = { deliver: () => {} };

/** The topic space that all protocols share. It is synchronous, and does no I/O of its own. */
export class Broker {
  readonly routes = new Routes();
  readonly retained: Retained;
  readonly devices = new Map<string, Link>();
  /** The links that can be told when their user's password changes. */
  readonly revocable = new Set<BrokerLink>();
  readonly refused = new Counts();
  published = 0;

  private rules: Access = OPEN_ACCESS;
  private readonly envelopes = new EnvelopeRenderer();
  /** What endpoints publish while they are being delivered to. It waits, so that all see messages in one order. */
  private readonly deferred = new Queue<{ from: Link; message: Message }>();
  private delivering = false;

  constructor(
    readonly clock: Clock,
    readonly limits: Limits,
    readonly storage: Storage,
    retained: Store<SavedRetained>,
  ) {
    this.retained = new Retained(retained);
  }

  get access(): Access {
    return this.rules;
  }

  set access(rules: Access) {
    this.rules = rules;
    this.routes.invalidate();
  }

  connect(identity: Identity, endpoint: Endpoint = NO_ENDPOINT): Link {
    const link = new BrokerLink(this, identity, endpoint);
    if (identity.user !== undefined && endpoint.onRevoked !== undefined) this.revocable.add(link);
    return link;
  }

  /** Ends the connections of users whose password no longer holds. */
  revoke(users: ReadonlySet<string>): void {
    for (const { identity, endpoint } of this.revocable) if (users.has(identity.user ?? '')) endpoint.onRevoked?.();
  }

  /** Has `stream` store what the filters match, until the function returned is called. */
  capture(stream: Stream, filters: readonly string[]): () => void {
    return this.routes.capture(stream, filters);
  }

  publish(from: BrokerLink, message: Message): Refusal | undefined {
    const route = this.routes.of(message.topic);
    if (route.isCommand) message.retain = false; // A command must never be carried out again later.
    const refusal = this.refusalOf(from, message, route);
    if (refusal !== undefined) {
      this.refused.add(refusal);
      return refusal;
    }
    this.published++;
    const { streams } = route;
    if ((streams.length > 0 || message.retain) && message.form === BARE) message.stamp(this.clock);
    for (let i = 0; i < streams.length; i++) streams[i].append(message);

    if (from.held.length > 0 || (message.exactlyOnce && streams.length > 0)) this.hold(from, message.copy());
    else if (route.recipients.length > 0 || message.retain) this.show(from, message, route);
    return undefined;
  }

  private refusalOf(from: BrokerLink, message: Message, route: Route): Refusal | undefined {
    if (route.writer !== from) {
      if (!from.mayWrite(message.topic.name)) return 'not-authorized';
      route.writer = from;
    }
    if (message.hops > MAX_HOPS) return 'too-many-hops';
    if (message.retain && from.device === undefined && !this.retained.hasRoomFor(message)) return 'quota-exceeded';
    // A batch that has begun is finished: it is stored whole or not at all.
    if (message.batchIndex > 0) return undefined;
    for (let i = 0; i < route.streams.length; i++) if (route.streams[i].isFull()) return 'quota-exceeded';
    return undefined;
  }

  /** Keeps a message from subscribers until it is synced. What the link publishes after it waits behind it. */
  private hold(from: BrokerLink, message: Message): void {
    from.held.push(message);
    this.storage.whenSynced((stored) => {
      const first = from.held.shift();
      if (first !== undefined && (stored || !first.exactlyOnce)) this.show(from, first, this.routes.of(first.topic));
    });
  }

  private show(from: BrokerLink, message: Message, route: Route): void {
    if (this.delivering) {
      const copy = new EnvelopeRenderer().render(message).copy();
      if (copy.retain) this.retained.keep(copy, from.device === undefined);
      this.deferred.push({ from, message: copy });
      return;
    }
    const shown = this.envelopes.render(message);
    if (shown.retain) this.retained.keep(shown, from.device === undefined);
    this.delivering = true;
    deliver(from, shown, route);
    for (let next = this.deferred.shift(); next !== undefined; next = this.deferred.shift()) {
      deliver(next.from, next.message, this.routes.of(next.message.topic));
    }
    this.delivering = false;
  }
}

function deliver(from: Link, message: Message, { recipients }: Route): void {
  for (let i = 0; i < recipients.length; i++) {
    const recipient = recipients[i];
    if (recipient.link !== from || recipient.noLocal !== true) recipient.endpoint.deliver(message, recipient);
  }
}

class BrokerLink implements Link {
  device: string | undefined;
  readonly held = new Queue<Message>();
  private readonly subscriptions = new Map<string, Recipient>();

  constructor(
    private readonly broker: Broker,
    readonly identity: Identity,
    readonly endpoint: Endpoint,
  ) {}

  publish(message: Message): Refusal | undefined {
    return this.broker.publish(this, message);
  }

  subscribe(filter: string, { qos, noLocal = false }: SubscribeOptions): Refusal | undefined {
    const { routes, access, limits } = this.broker;
    if (this.identity.trusted !== true) {
      if (!access.maySubscribe(this.identity, filter)) return 'not-authorized';
      if (routes.subscriptionCount >= limits.subscriptions && !this.subscriptions.has(filter)) return 'quota-exceeded';
    }
    this.unsubscribe(filter);
    const recipient = { link: this, endpoint: this.endpoint, filter, qos, noLocal };
    this.subscriptions.set(filter, recipient);
    routes.add(recipient);
    return undefined;
  }

  unsubscribe(filter: string): boolean {
    const recipient = this.subscriptions.get(filter);
    if (recipient !== undefined) this.broker.routes.remove(recipient);
    return this.subscriptions.delete(filter);
  }

  *retained(filter: string): Iterable<Message> {
    for (const message of this.broker.retained.matching(filter)) if (this.mayRead(message.topic.name)) yield message;
  }

  mayRead(topic: string): boolean {
    return this.identity.trusted === true || this.broker.access.mayRead(this.identity, topic);
  }

  mayWrite(topic: string): boolean {
    if ((this.broker.devices.get(ownerOf(topic) ?? '') ?? this) !== this) return false;
    if (this.identity.trusted === true) return true;
    return !/^\$(SYS|share)(\/|$)/.test(topic) && this.broker.access.mayWrite(this.identity, topic);
  }

  claimDevice(name: string): boolean {
    const { devices, routes } = this.broker;
    if (devices.has(name)) return false;
    devices.set(name, this);
    this.device = name;
    routes.invalidate();
    return true;
  }

  close(): void {
    const { devices, routes, revocable } = this.broker;
    revocable.delete(this);
    for (const filter of this.subscriptions.keys()) this.unsubscribe(filter);
    if (this.device === undefined || devices.get(this.device) !== this) return;
    devices.delete(this.device);
    routes.invalidate();
  }
}
