import type { AlarmState } from '../../api/status.ts';
import { ByteBuilder } from '../../base/bytes.ts';
import type { Timer } from '../../base/clock.ts';
import type { TableMemory } from '../../base/memory.ts';
import { Message } from '../../base/message.ts';
import { Topic } from '../../base/topic.ts';

/** A longer reading is evaluated, but not kept: an alarm's `data` is then null. */
export const MAX_KEPT_BYTES = 4096;
/** Roughly what V8 takes for an alarm and its timer, beside the two topics and the reading. */
const OVERHEAD_BYTES = 1024;
/** About a hundred alarms with small readings. */
const RESERVED_BYTES = 128 * 1024;
const NULL = Buffer.from('null');

/** What a rule must remember of one topic across a restart. */
export interface SavedAlarm {
  state: AlarmState;
  ts: number;
  /** Whether it is raised, or was when it became stale. */
  isRaised: boolean;
}

/** One rule's part of the table of all alarms. Each rule has a reserve, so that a flood in the others cannot stop it. */
export class AlarmMemory {
  private bytes = 0;

  constructor(private readonly table: TableMemory) {}

  add(bytes: number): void {
    this.bytes += bytes;
    this.table.add(bytes);
  }

  isFull(): boolean {
    return this.bytes >= RESERVED_BYTES && this.table.isFull();
  }

  /** The margin is for the reading of the last alarm that fitted. */
  mayGrow(): boolean {
    return this.bytes < RESERVED_BYTES + MAX_KEPT_BYTES || this.table.mayGrow();
  }
}

/** One rule's state for one topic. It counts in `memory` until it is closed. */
export class Alarm {
  saved: SavedAlarm = { state: 'cleared', ts: 0, isRaised: false };
  /** Runs while the condition holds, until `for` is over. */
  holdTimer: Timer | undefined;
  staleTimer: Timer | undefined;
  /** The last reading, for a change that a timer makes. Its bytes are in `kept`. */
  readonly last = new Message();
  private readonly kept = new ByteBuilder();

  constructor(
    source: string,
    readonly topic: string,
    public heardMs: number,
    private readonly memory: AlarmMemory,
  ) {
    this.last.topic = new Topic(source);
    this.last.setPayload(NULL);
    memory.add(this.bytes);
  }

  keep(message: Message): void {
    const { last, kept, memory } = this;
    const [length, room] = [message.end - message.start, kept.bytes.length];
    last.assign(message);
    if (length > MAX_KEPT_BYTES || (length > room && !memory.mayGrow())) return last.setPayload(NULL);
    kept.length = 0;
    kept.append(message.bytes, message.start, message.end);
    last.setPayload(kept.bytes, 0, length);
    if (length > room) memory.add(kept.bytes.length - room);
  }

  stopHolding(): void {
    this.holdTimer?.cancel();
    this.holdTimer = undefined;
  }

  close(): void {
    this.stopHolding();
    this.staleTimer?.cancel();
    this.memory.add(-this.bytes);
  }

  private get bytes(): number {
    return OVERHEAD_BYTES + 3 * this.topic.length + this.kept.bytes.length;
  }
}
