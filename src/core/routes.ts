import { isCommandTopic } from '../base/device-topics.ts';
import type { MemoryBudget } from '../base/memory.ts';
import { NEVER_ROUTED, splitShared, type Topic } from '../base/topic.ts';
import { crc32Of } from '../log/crc32.ts';
import type { Stream } from '../log/stream.ts';
import { FilterTree, type Match } from './filter-tree.ts';
import type { Endpoint, Link, SubscribeOptions, Subscription } from './link.ts';

/** A link as routing sees it. */
export interface RoutedLink extends Link {
  readonly endpoint: Endpoint;
  readonly isOpen: boolean;
}

/** One subscription; or, in a route, all those of one link that match. */
export class Recipient implements Subscription {
  readonly endpoint: Endpoint;
  readonly qos: SubscribeOptions['qos'];
  readonly noLocal: boolean;
  readonly retainAsPublished: boolean;
  readonly group: number;
  /** These two are the endpoint's, copied so that routing need not look into objects of many shapes. */
  readonly sessionKey: number | undefined;
  readonly omitsEnvelopes: boolean;
  /** The recipient to use in place of this one when the link itself published the message [MQTT-3.8.3-3]. */
  forOwn: Recipient | undefined;

  constructor(
    readonly link: RoutedLink,
    readonly filter: string,
    options: SubscribeOptions,
    readonly identifiers: readonly number[] = options.identifier === undefined ? [] : [options.identifier],
  ) {
    this.endpoint = link.endpoint;
    this.qos = options.qos;
    this.noLocal = options.noLocal ?? false;
    this.retainAsPublished = options.retainAsPublished ?? false;
    this.group = splitShared(filter) === undefined ? 0 : groupOf(filter);
    this.sessionKey = link.endpoint.sessionKey;
    this.omitsEnvelopes = link.endpoint.omitsEnvelopes ?? false;
    this.forOwn = this.noLocal ? undefined : this;
  }

  /** A copy for sending a retained message to a new subscription, which sets the retain flag [MQTT-3.3.1-9]. */
  forRetained(): Recipient {
    return new Recipient(this.link, this.filter, { qos: this.qos, retainAsPublished: true }, this.identifiers);
  }
}

/** Small, since it is stored with each message. It has only to tell apart the groups that one topic matches. */
function groupOf(filter: string): number {
  return crc32Of(Buffer.from(filter)) & 0x3fffffff || 1;
}

/** The highest QoS [MQTT-3.3.4-2] and every identifier [MQTT-3.3.4-4] of some subscriptions of one link. */
function merged(matching: readonly Recipient[]): Recipient {
  if (matching.length === 1) return matching[0];
  const { link, filter, qos } = matching.reduce((best, other) => (other.qos > best.qos ? other : best));
  const retainAsPublished = matching.some((one) => one.retainAsPublished);
  const identifiers = [...new Set(matching.flatMap((one) => one.identifiers))];
  const recipient = new Recipient(link, filter, { qos, retainAsPublished }, identifiers);
  const local = matching.filter(({ noLocal }) => !noLocal);
  if (local.length < matching.length) recipient.forOwn = local.length === 0 ? undefined : merged(local);
  return recipient;
}

/** A shared subscription. Its round-robin `turn` outlasts the routes, which are rebuilt at each change. */
interface Group {
  size: number;
  turn: number;
}

/** The streams and subscribers of a set of filters. All the topics that match just those filters share it. */
interface Audience {
  readonly streams: readonly Stream[];
  /** One for each link. */
  readonly own: readonly Recipient[];
  readonly groups: readonly { group: Group; members: readonly Recipient[] }[];
  /** Whether any of them is a stored session. */
  readonly hasSessions: boolean;
}

function audienceOf(streams: Audience['streams'], own: Audience['own'], groups: Audience['groups']): Audience {
  const isStoredSession = ({ sessionKey, qos }: Recipient): boolean => sessionKey !== undefined && qos > 0;
  const hasSessions = own.some(isStoredSession) || groups.some(({ members }) => members.some(isStoredSession));
  return { streams, own, groups, hasSessions };
}

/** Those who may read the topic: the same object, if all may. */
function readersAmong(everyone: Audience, topic: string): Audience {
  const { streams, own, groups } = everyone;
  const mayRead = ({ link }: Recipient): boolean => link.mayRead(topic);
  if (own.every(mayRead) && groups.every(({ members }) => members.every(mayRead))) return everyone;
  const readers = groups.map(({ group, members }) => ({ group, members: members.filter(mayRead) }));
  return audienceOf(
    streams,
    own.filter(mayRead),
    readers.filter(({ members }) => members.length > 0),
  );
}

/** Roughly what V8 takes for a cached route or audience, for a recipient made by `merged`, and for a place in a list. */
const ROUTE_BYTES = 250;
const MERGED_BYTES = 150;
const SLOT_BYTES = 8;
/** As a `Topic.routeIndex`: the next message's route will be cached. */
const ROUTED_ONCE = -2;

/** The streams and subscribers of one topic, found once and cached. It copies its audience's fields, to spare each message a step. */
export class Route {
  readonly streams: readonly Stream[];
  readonly isCommand: boolean;
  readonly hasSessions: boolean;
  /** The last link that was allowed to publish here, and those before it: this spares the check for each message. */
  writer: Link | undefined = undefined;
  earlierWriters: WeakSet<Link> | undefined = undefined;
  /** One for each link that may read the topic, then a place for each group's choice. */
  private readonly recipients: Recipient[];
  private readonly groups: Audience['groups'];

  constructor(
    readonly topic: string,
    { streams, own, groups, hasSessions }: Audience,
  ) {
    this.streams = streams;
    this.isCommand = isCommandTopic(topic);
    this.groups = groups;
    // With no group the list is never changed, and so need not be copied.
    this.recipients = groups.length === 0 ? (own as Recipient[]) : [...own, ...groups.map(({ members }) => members[0])];
    this.hasSessions = hasSessions;
  }

  /** Who gets the next message. The list is valid until the next call; `isNested` leaves the last one as it is. */
  nextRecipients(isNested: boolean): readonly Recipient[] {
    const { groups } = this;
    if (groups.length === 0) return this.recipients;
    const chosen = isNested ? [...this.recipients] : this.recipients;
    for (let i = 0; i < groups.length; i++) {
      chosen[chosen.length - groups.length + i] = choose(groups[i].group, groups[i].members);
    }
    return chosen;
  }

  /** The members of a shared subscription, other than `link`. */
  membersOf(group: number, link: Link): Recipient[] {
    const found = this.groups.find(({ members }) => members[0].group === group);
    return found?.members.filter((member) => member.link !== link) ?? [];
  }

  /** Whose turn it is among `membersOf`, if there are any. */
  nextMember(group: number, link: Link): Recipient | undefined {
    const found = this.groups.find(({ members }) => members[0].group === group);
    const members = this.membersOf(group, link);
    return found === undefined || members.length === 0 ? undefined : choose(found.group, members);
  }
}

/** Round robin. A member that is offline or slow is skipped, unless all are. */
function choose(group: Group, members: readonly Recipient[]): Recipient {
  let step = 1;
  while (step <= members.length && members[(group.turn + step) % members.length].endpoint.isReady?.() === false) step++;
  group.turn = (group.turn + step) % members.length;
  return members[group.turn];
}

/** What a subscription counts for against the limit: a long or deep filter takes the memory of several. */
export function weightOf(filter: string): number {
  return 1 + Math.floor(filter.length / 512) + Math.floor(filter.split('/').length / 12);
}

/** Who wants each topic. Routes are cached by topic. Any change empties the cache, and so does passing its bound. */
export class Routes {
  subscriptionCount = 0;
  subscriptionWeight = 0;
  private readonly recipients = new FilterTree<Recipient>();
  private readonly captures = new FilterTree<{ stream: Stream }>();
  private readonly groups = new Map<string, Group>();
  /** By `Topic.routeIndex`, which may be out of date. */
  private readonly cache: Route[] = [];
  /** By the filters that they are for. */
  private readonly audiences = new Map<string, Audience>();

  constructor(private readonly memory: MemoryBudget) {}

  add(recipient: Recipient): void {
    this.recipients.add(splitShared(recipient.filter)?.filter ?? recipient.filter, recipient);
    this.count(recipient.filter, 1);
  }

  remove(recipient: Recipient): void {
    this.recipients.remove(splitShared(recipient.filter)?.filter ?? recipient.filter, recipient);
    this.count(recipient.filter, -1);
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

  /** Whether any subscription or stream names this first level. */
  isWatched(level: string): boolean {
    return this.recipients.hasBranch(level) || this.captures.hasBranch(level);
  }

  /** The filters of the subscriptions that match the topic. */
  filtersMatching(topic: string): string[] {
    return this.recipients.matching(topic.split('/')).map(({ filter }) => filter);
  }

  invalidate(): void {
    this.cache.length = 0;
    this.audiences.clear();
    this.memory.used.caches = 0;
  }

  of(topic: Topic): Route {
    const { cache } = this;
    const { name, routeIndex } = topic;
    const isCached = routeIndex >= 0 && routeIndex < cache.length && cache[routeIndex].topic === name;
    return isCached ? cache[routeIndex] : this.build(topic);
  }

  private count(filter: string, step: number): void {
    this.subscriptionCount += step;
    this.subscriptionWeight += step * weightOf(filter);
    this.invalidate();
    if (splitShared(filter) === undefined) return;
    const group = this.groups.get(filter) ?? { size: 0, turn: -1 };
    group.size += step;
    if (group.size > 0) this.groups.set(filter, group);
    else this.groups.delete(filter);
  }

  /** A route is cached for the second message of a `Topic`, since many of those objects serve only one. */
  private build(topic: Topic): Route {
    const { used, cacheBytes } = this.memory;
    if (used.caches > cacheBytes) this.invalidate();
    const { name } = topic;
    const everyone = this.audienceFor(name.split('/'));
    const readers = readersAmong(everyone, name);
    const route = new Route(name, readers);
    if (topic.routeIndex === NEVER_ROUTED) {
      topic.routeIndex = ROUTED_ONCE;
      return route;
    }
    const { own, groups } = readers;
    const isShared = readers === everyone && groups.length === 0;
    const slots = isShared ? 0 : groups.reduce((sum, { members }) => sum + members.length, own.length);
    used.caches += ROUTE_BYTES + name.length + slots * SLOT_BYTES;
    topic.routeIndex = this.cache.push(route) - 1;
    return route;
  }

  private audienceFor(levels: readonly string[]): Audience {
    const [matches, captures] = [this.recipients.matching(levels), this.captures.matching(levels)];
    const key = captures.length === 0 ? keyOf(matches) : `${keyOf(matches)}\0\0${keyOf(captures)}`;
    const known = this.audiences.get(key);
    if (known !== undefined) return known;
    const byLink = new Map<Link, Recipient[]>();
    const byGroup = new Map<Group, Recipient[]>();
    for (const recipient of itemsOf(matches)) {
      const group = this.groups.get(recipient.filter);
      if (group === undefined) addTo(byLink, recipient.link, recipient);
      else addTo(byGroup, group, recipient);
    }
    const lists = [...byLink.values()];
    const streams = new Set(itemsOf(captures).map(({ stream }) => stream));
    const groups = [...byGroup].map(([group, members]) => ({ group, members }));
    const audience = audienceOf([...streams], lists.map(merged), groups);
    this.audiences.set(key, audience);
    this.memory.used.caches += ROUTE_BYTES + key.length;
    for (const list of lists) this.memory.used.caches += list.length > 1 ? MERGED_BYTES : SLOT_BYTES;
    return audience;
  }
}

/** No filter is empty or holds a null character. */
const keyOf = (matches: readonly Match<unknown>[]): string =>
  matches.length === 1 ? matches[0].filter : matches.map(({ filter }) => filter).join('\0');

const itemsOf = <Item>(matches: readonly Match<Item>[]): Item[] => matches.flatMap(({ items }) => [...items]);

function addTo<Key>(lists: Map<Key, Recipient[]>, key: Key, recipient: Recipient): void {
  if (lists.get(key)?.push(recipient) === undefined) lists.set(key, [recipient]);
}
