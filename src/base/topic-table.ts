import { isUtf8 } from 'node:buffer';
import { ownedCopy, sameBytes } from './bytes.ts';
import { Topic, topicProblem } from './topic.ts';

const SLOTS = 16384;
/** A topic may lie in any of this many neighbouring slots, so that few are evicted before the table is nearly full. */
const WAYS = 16;
/**
 * Where those slots are full, only one new topic in this many evicts an old one. So more topics than the table holds
 * leave most of it in use, and the others' objects die young. A busy topic still gets in after a few messages.
 */
const ADMIT_ONE_IN = 32;
/** Longer topics are not kept, which bounds the table's memory. */
const MAX_KEPT_BYTES = 256;

/**
 * Finds the `Topic` for bytes on the wire or on disk without making a string. It is a cache: one topic may have several
 * objects over time, so compare names, and key only other caches by the object.
 */
export class TopicTable {
  private readonly slots = Array<Topic | undefined>(SLOTS).fill(undefined);
  private readonly hashes = new Int32Array(SLOTS);
  private overflows = 0;

  /** The topic spelled by `bytes[start..end)`, or why there is none, in words that follow "the topic". */
  find(bytes: Buffer, start: number, end: number): Topic | string {
    let hash = 0x811c9dc5 | 0;
    for (let i = start; i < end; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
    const first = (hash ^ (hash >>> 15)) & (SLOTS - WAYS);
    let slot = first;
    for (; slot < first + WAYS; slot++) {
      const kept = this.slots[slot];
      if (kept === undefined) break;
      if (this.hashes[slot] === hash && sameBytes(kept.bytes, bytes, start, end)) return kept;
    }

    const name = bytes.toString('utf8', start, end);
    if (name.includes('\ufffd') && !isUtf8(bytes.subarray(start, end))) return 'is not valid UTF-8'; // [MQTT-1.5.4-1]
    const problem = topicProblem(name);
    if (problem !== undefined) return problem;
    const topic = new Topic(name, ownedCopy(bytes, start, end));
    if (end - start > MAX_KEPT_BYTES) return topic;
    if (slot === first + WAYS) {
      this.overflows = (this.overflows + 1) % (ADMIT_ONE_IN * WAYS);
      if (this.overflows % ADMIT_ONE_IN !== 0) return topic;
      slot = first + this.overflows / ADMIT_ONE_IN;
    }
    this.slots[slot] = topic;
    this.hashes[slot] = hash;
    return topic;
  }

  /** For a topic that was stored. An earlier release accepted it, so today's rules do not apply. */
  findStored(bytes: Buffer, start: number, end: number): Topic {
    const topic = this.find(bytes, start, end);
    return typeof topic === 'string' ? new Topic(bytes.toString('utf8', start, end)) : topic;
  }
}
