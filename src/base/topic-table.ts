import { sameBytes } from './bytes.ts';
import { Topic, topicProblem } from './topic.ts';

const SLOTS = 16384;
/** Longer topics are not kept, which bounds the table's memory. */
const MAX_KEPT_BYTES = 256;

/**
 * Finds the `Topic` for bytes on the wire or on disk without making a string. It is a cache: one topic may have several
 * objects over time, so compare names, and key only other caches by the object.
 */
export class TopicTable {
  private readonly slots: (Topic | undefined)[] = Array.from({ length: SLOTS });

  /** The topic spelled by `bytes[start..end)`, or why there is none, in words that follow "the topic". */
  find(bytes: Buffer, start: number, end: number): Topic | string {
    let hash = 0x811c9dc5 | 0;
    for (let i = start; i < end; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
    // Each topic has two neighbouring slots, so that two busy topics with one hash do not evict each other.
    const slot = (hash ^ (hash >>> 15)) & (SLOTS - 2);
    const first = this.slots[slot];
    if (first !== undefined && sameBytes(first.bytes, bytes, start, end)) return first;
    const second = this.slots[slot + 1];
    if (second !== undefined && sameBytes(second.bytes, bytes, start, end)) return second;

    const topic = new Topic(bytes.toString('utf8', start, end));
    if (!sameBytes(topic.bytes, bytes, start, end)) return 'is not valid UTF-8'; // [MQTT-1.5.4-1]
    const problem = topicProblem(topic.name);
    if (problem !== undefined) return problem;
    if (end - start <= MAX_KEPT_BYTES) {
      this.slots[slot + 1] = first;
      this.slots[slot] = topic;
    }
    return topic;
  }
}
