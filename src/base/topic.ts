import { ownedCopy } from './bytes.ts';

export const NEVER_ROUTED = -1;

/** A topic name in both of its forms, so that neither is made again for each message. */
export class Topic {
  /** For `Routes` alone: where it last cached this topic's route. With many topics, a map's lookup took a fifth of the time. */
  routeIndex: number = NEVER_ROUTED;

  /** `name` must have passed `topicProblem`. */
  constructor(
    readonly name: string,
    readonly bytes: Buffer = ownedCopy(Buffer.from(name)),
  ) {}
}

const MAX_TOPIC_BYTES = 65535;
/** Bounds the depth of the routing tree, which is walked recursively. */
const MAX_LEVELS = 200;

function textProblem(text: string): string | undefined {
  if (text === '') return 'is empty'; // [MQTT-4.7.3-1]
  if (text.includes('\0')) return 'contains a null character'; // [MQTT-4.7.3-2]
  if (/\p{Surrogate}/u.test(text)) return 'is not valid Unicode';
  if (text.length < MAX_LEVELS) return undefined;
  if (Buffer.byteLength(text) > MAX_TOPIC_BYTES) return `is longer than ${MAX_TOPIC_BYTES} bytes`; // [MQTT-4.7.3-3]
  return text.split('/').length > MAX_LEVELS ? `has more than ${MAX_LEVELS} levels` : undefined;
}

/** Why `name` cannot be published to, in words that follow "the topic"; undefined if it can. */
export function topicProblem(name: string): string | undefined {
  return /[+#]/.test(name) ? 'contains a wildcard (+ or #)' : textProblem(name); // [MQTT-3.3.2-2]
}

/** Why `name` cannot be one level of a topic, such as a device's name. */
export function levelProblem(name: string): string | undefined {
  if (name.includes('/')) return 'contains a slash';
  return /\p{Control}/u.test(name) ? 'contains a control character' : topicProblem(name);
}

/** Why `filter` cannot be subscribed to. */
export function filterProblem(filter: string): string | undefined {
  if (/[^/]#|#[^]/.test(filter)) return 'has a # that is not the whole last level'; // [MQTT-4.7.1-1]
  if (/[^/]\+|\+[^/]/.test(filter)) return 'has a + that is not a whole level'; // [MQTT-4.7.1-2]
  return textProblem(filter);
}

/** A filter that starts with a wildcard matches no topic that starts with `$` [MQTT-4.7.2-1]. */
function isHiddenFrom(filter: string, name: string): boolean {
  return name[0] === '$' && (filter[0] === '+' || filter[0] === '#');
}

/** Compares in place, since an ACL asks this of each of a client's rules. */
export function matches(filter: string, name: string): boolean {
  if (isHiddenFrom(filter, name)) return false;
  let at = 0;
  for (let i = 0; i < filter.length; i++) {
    if (filter[i] === '#') return true;
    if (filter[i] === '+') while (at < name.length && name[at] !== '/') at++;
    else if (at === name.length) return filter[i] === '/' && filter[i + 1] === '#';
    else if (filter[i] !== name[at++]) return false;
  }
  return at === name.length;
}

export function matchesAny(filters: readonly string[], name: string): boolean {
  for (const filter of filters) if (matches(filter, name)) return true;
  return false;
}

/** The filter for the topics that match both, if any do. */
export function intersection(first: string, second: string): string | undefined {
  if (isHiddenFrom(first, second) || isHiddenFrom(second, first)) return undefined;
  const [a, b] = [first.split('/'), second.split('/')];
  const levels: string[] = [];
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    if (a[i] === '#' || b[i] === '#') return [...levels, ...(a[i] === '#' ? b : a).slice(i)].join('/');
    if (i >= a.length || i >= b.length || (a[i] !== b[i] && a[i] !== '+' && b[i] !== '+')) return undefined;
    levels.push(a[i] === '+' ? b[i] : a[i]);
  }
  return levels.join('/');
}

/** Whether some topic matches both filters. */
export function overlap(first: string, second: string): boolean {
  return intersection(first, second) !== undefined;
}

/** Whether every topic that matches `inner` matches `outer`. */
export function covers(outer: string, inner: string): boolean {
  return intersection(outer, inner) === inner;
}

/** The parts of `$share/<group>/<filter>`; undefined for a subscription that is not shared. */
export function splitShared(filter: string): { group: string; filter: string } | undefined {
  if (!filter.startsWith('$share/')) return undefined;
  const [, group, ...levels] = filter.split('/');
  return { group, filter: levels.join('/') };
}

/** What is wrong with a legal filter as the name of a shared subscription [MQTT-4.8.2-1] [MQTT-4.8.2-2]. */
export function sharedFilterProblem(filter: string): string | undefined {
  const shared = splitShared(filter);
  const isSound = shared === undefined || (levelProblem(shared.group) === undefined && shared.filter !== '');
  return isSound ? undefined : 'is not of the form $share/group/filter';
}
