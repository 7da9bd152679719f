import { Counts } from '../base/counts.ts';
import type { Message } from '../base/message.ts';
import { Queue } from '../base/queue.ts';
import { matchesAny, type Topic } from '../base/topic.ts';
import { MessageReader, type MessageSource } from './message-reader.ts';
import { READ_AHEAD_BYTES } from './reader.ts';
import { isCovered, reselect } from './reselection.ts';
import { admits, type Deselected, filtersOf, type SavedChannel, type Selection, selects } from './stream-state.ts';

export interface ChannelSource extends MessageSource {
  readonly firstOffset: number;
  readonly nextOffset: number;
  channelsMatching(topic: Topic): readonly Channel[];
  /** Says that the channel's cursor or counts have to be stored. */
  onMoved(channel: Channel): void;
}

const UNSETTLED = 'unsettled';
const DELIVERED = 'delivered';
/** The drop reason for a pending message that a change of the channel's filters left out. */
const DESELECTED = 'filter-changed';
const MAX_LOST_TICKETS = 65536;
/** A reader passes this many messages of other channels faster than it seeks. */
const NEAR_OFFSETS = 1024;

/**
 * A named, stored cursor on a stream. The consumer takes messages with `next`, and settles each by its ticket,
 * in any order. The cursor moves over the messages that are settled without a gap, and only then are they counted: so
 * the stored counts agree with what a restart redelivers. The consumer must bound the outstanding messages.
 */
export class Channel {
  readonly name: string;
  selection: Selection;
  /** Stored with the cursor, for the channel's consumer. */
  settings: unknown;
  deselected: Deselected | undefined;
  cursor: number;
  accepted: number;
  delivered: number;
  lastDelivered: number | undefined;
  readonly dropped: Counts;
  /** Called when `next`, having returned nothing, may have more. */
  onReadable: () => void = () => {};
  /** How much `next` reads from the disk at once, and then keeps. */
  readAheadBytes: number = READ_AHEAD_BYTES;

  private reader: MessageReader | undefined;
  private loading: MessageReader | undefined;
  /** The scans that correct the counts, one after another. A new object cancels those of the old. */
  private counting: { last: Promise<void>; before?: SavedChannel } | undefined;
  /** For each outstanding message, oldest first: its offset, and DELIVERED, UNSETTLED or why it was dropped. */
  private readonly offsets = new Queue<number>();
  private readonly outcomes = new Queue<string>();
  private firstTicket = 0;
  /** No message from this offset on is due, so a quiet channel need not read the rest of the log. */
  private dueEnd: number;
  /** Why messages that were due might turn out not to be there. */
  private lossReason = 'damaged';
  /** Outstanding messages that were removed, with the reason. They count as dropped, unless they are acknowledged. */
  private readonly lostTickets = new Map<number, string>();

  constructor(
    private readonly stream: ChannelSource,
    saved: SavedChannel,
  ) {
    this.name = saved.name;
    const { filters, origin, settled, except, only } = saved;
    this.selection = { filters, origin, settled, ...(except && { except }), ...(only && { only }) };
    this.deselected = saved.deselected;
    this.settings = saved.settings;
    this.cursor = saved.cursor;
    this.accepted = saved.accepted;
    this.delivered = saved.delivered;
    this.lastDelivered = saved.lastDelivered;
    this.dropped = new Counts(saved.dropped);
    this.dueEnd = this.pending === 0 ? saved.cursor : stream.nextOffset;
  }

  get pending(): number {
    return this.accepted - this.delivered - this.dropped.total;
  }

  /** How many messages lie between the cursor and the next one to be taken. */
  get outstanding(): number {
    return this.offsets.length;
  }

  /** The ticket of the message that `next` last returned. Tickets count up by one, and are never used again. */
  get lastTicket(): number {
    return this.firstTicket + this.offsets.length - 1;
  }

  /** Whether `next` has nothing only because the disk is being read. */
  get isLoading(): boolean {
    return this.loading !== undefined && this.loading === this.reader;
  }

  /** The offset of an outstanding message. */
  offsetOf(ticket: number): number | undefined {
    return ticket < this.firstTicket ? undefined : this.offsets.at(ticket - this.firstTicket);
  }

  /** The drop reason for an outstanding message that cannot be read again. */
  whyMissing(offset: number): string {
    return offset < this.stream.firstOffset ? 'quota' : this.lossReason;
  }

  /** A reader of the channel's stream, which does not move the channel. */
  read(offset: number): MessageReader {
    return new MessageReader(this.stream, offset);
  }

  /** Counts a due message that has just been appended. */
  accept(offset: number): void {
    const position = this.reader?.offset ?? this.cursor;
    if (position >= this.dueEnd && offset - position > NEAR_OFFSETS) {
      this.skipTo(offset);
      this.stream.onMoved(this);
    }
    this.dueEnd = offset + 1;
    this.accepted++;
    if (this.counting?.before !== undefined) this.counting.before.accepted++;
  }

  /** A copy of the oldest pending message. */
  async peek(): Promise<Message | undefined> {
    let found: Message | undefined;
    await this.read(this.cursor).scan((message) => {
      if (this.isDue(message)) found = message.copy();
      return found === undefined;
    });
    return found;
  }

  /** Whether the channel no longer needs any message before `offset`. */
  isDoneBefore(offset: number): boolean {
    return this.cursor >= offset || (this.pending === 0 && this.counting === undefined);
  }

  /** Whether undoing a change of filters would bring back messages from before `offset`. */
  mayRestoreBefore(offset: number): boolean {
    const { deselected } = this;
    if (deselected === undefined || (deselected.count <= 0 && this.counting === undefined)) return false;
    return deselected.marks.some((mark) => mark.offset < offset);
  }

  /** The next due message, valid until the next call and never across an `await`; or undefined, for now. */
  next(): Message | undefined {
    this.reader ??= this.read(this.cursor);
    const { reader } = this;
    if (this.loading === reader) return undefined;
    for (let message = reader.next(); message !== undefined; message = reader.next()) {
      if (!this.isDue(message)) continue;
      this.offsets.push(message.offset);
      this.outcomes.push(UNSETTLED);
      return message;
    }
    if (reader.needsLoad() && reader.offset >= this.dueEnd) {
      this.skipTo(this.stream.nextOffset);
      this.reconcile();
      return undefined;
    }
    if (reader.needsLoad()) this.load(reader);
    else if (reader.records.isAtEnd()) this.reconcile();
    if (this.offsets.length === 0) this.cursor = reader.offset;
    return undefined;
  }

  acknowledge(ticket: number): void {
    this.settle(ticket, DELIVERED);
  }

  drop(ticket: number, reason: string): void {
    this.settle(ticket, reason);
  }

  /** Frees what has been read ahead, for a channel that nobody reads for now. */
  releaseReadAhead(): void {
    const { reader } = this;
    if (reader === undefined) return;
    this.reader = this.read(reader.offset);
    this.reader.records.position = reader.records.position;
  }

  /** Goes back to the cursor, so that the outstanding messages will be taken again. Their tickets no longer count. */
  rewind(): void {
    this.firstTicket += this.offsets.length;
    this.lostTickets.clear();
    this.offsets.clear();
    this.outcomes.clear();
    this.reader = undefined;
  }

  /**
   * Moves the cursor, either way. What is due from there on is counted in the background. The old count stands until
   * then, and for good if the oldest messages are gone: a full disk removes delivered ones before the cursor is stored.
   */
  seek(offset: number): void {
    const [previous, end] = [this.cursor, this.stream.nextOffset];
    const start = Math.min(offset, end);
    this.rewind();
    this.cursor = start;
    this.dueEnd = end;
    let unseen = start <= previous && start < end ? Math.max(0, this.pending) : 0;
    this.accepted -= this.pending - unseen;
    this.counting = undefined;
    // A seek backwards asks for every later message, even those that were delivered.
    if (start < previous) this.selection = { ...this.selection, settled: undefined };
    const { selection } = this;
    const visit = (message: Message): void => {
      if (!selects(selection, message)) return;
      if (unseen > 0) unseen--;
      else this.accepted++;
    };
    this.count(start, visit, () => {
      if (start >= this.stream.firstOffset) this.accepted -= unseen;
    });
    this.stream.onMoved(this);
  }

  /** Changes the filters. Pending messages that they leave out count as dropped; with `isUndoable`, until they are back. */
  select(wanted: Selection, isUndoable: boolean): void {
    const before = { ...this.save(), uncounted: true };
    const old = { selection: this.selection, cursor: this.cursor, deselected: this.deselected };
    const next = reselect(old, wanted, this.stream.nextOffset);
    this.rewind();
    this.dueEnd = this.stream.nextOffset;
    Object.assign(this, next, { deselected: isUndoable ? next.deselected : undefined });
    const [oldFilters, oldEnd] = [filtersOf(old.deselected), old.deselected?.end ?? 0];
    let leftOut = 0;
    const visit = (message: Message): void => {
      const wasDue = message.offset >= old.cursor && selects(old.selection, message);
      if (wasDue === selects(next.selection, message)) return;
      const wasDeselected = message.offset < oldEnd && matchesAny(oldFilters, message.topic.name);
      if (wasDue) {
        this.dropped.add(DESELECTED);
        leftOut++;
        if (this.deselected !== undefined) this.deselected.count++;
      } else if (wasDeselected && this.dropped.undo(DESELECTED)) {
        if (this.deselected !== undefined) this.deselected.count--;
      } else this.accepted++;
    };
    this.count(next.cursor, visit, () => {
      // With every old filter back, an old message that did not come back is gone from the log, and waits no longer.
      const isUndone = oldFilters.every((filter) => isCovered(filter, wanted.filters));
      if (isUndone && this.deselected !== undefined) this.deselected.count = leftOut;
    });
    // A count cannot be resumed. So the old filters stay stored until the count is done, and a restart repeats the change.
    if (isUndoable && this.counting !== undefined) this.counting.before = structuredClone(before);
    this.stream.onMoved(this);
  }

  /** Gives up the messages that a change of filters left out. */
  forgetDeselected(): void {
    this.deselected = undefined;
    this.stream.onMoved(this);
  }

  /** Resolves when the counts are right again after `seek` or `select`. */
  async counted(): Promise<void> {
    while (this.counting !== undefined) await this.counting.last;
  }

  /** Counts `message` as dropped if it was pending. For the oldest messages, in order, before they are removed. */
  lose(message: Message, reason: string): void {
    if (this.offsets.at(0) === message.offset) {
      const ticket = this.firstTicket;
      this.settle(ticket, reason);
      if (this.lostTickets.size < MAX_LOST_TICKETS) this.lostTickets.set(ticket, reason);
    }
    if (!this.dropUntaken(message, reason)) return;
    if (this.reader !== undefined) this.reader.offset = message.offset + 1;
    if (this.offsets.length === 0) this.cursor = message.offset + 1;
  }

  /** As `lose`, for a message in the middle of the log. An outstanding message is missed only after a `rewind`. */
  miss(message: Message, reason: string): void {
    if (!this.dropUntaken(message, reason) && message.offset >= this.cursor) this.lossReason = reason;
  }

  save(): SavedChannel {
    const { except } = this.selection;
    if (this.counting?.before !== undefined) return { ...this.counting.before, ...(except && { except }) };
    const { name, selection, cursor, accepted, delivered, lastDelivered, deselected, settings } = this;
    const counts = { accepted, delivered, lastDelivered, dropped: this.dropped.toJSON() };
    const uncounted = this.counting !== undefined;
    return { name, ...selection, ...(deselected && { deselected }), cursor, ...counts, uncounted, settings };
  }

  /** Stops the channel's background scans. */
  close(): void {
    this.rewind();
    this.counting = undefined;
    this.onReadable = () => {};
  }

  private isDue(message: Message): boolean {
    return this.stream.channelsMatching(message.topic).includes(this) && admits(this.selection, message);
  }

  private skipTo(offset: number): void {
    this.reader = this.read(offset);
    if (this.offsets.length === 0) this.cursor = offset;
  }

  private dropUntaken(message: Message, reason: string): boolean {
    if (message.offset < (this.reader?.offset ?? this.cursor) || !this.isDue(message)) return false;
    this.dropped.add(reason);
    this.stream.onMoved(this);
    return true;
  }

  private onSettledLate(ticket: number, outcome: string): void {
    const reason = this.lostTickets.get(ticket);
    this.lostTickets.delete(ticket);
    if (reason === undefined || outcome !== DELIVERED || !this.dropped.undo(reason)) return;
    this.delivered++;
    this.stream.onMoved(this);
  }

  private settle(ticket: number, outcome: string): void {
    const { offsets, outcomes } = this;
    const index = ticket - this.firstTicket;
    if (index < 0) return this.onSettledLate(ticket, outcome);
    if (outcomes.at(index) !== UNSETTLED) return;
    outcomes.set(index, outcome);
    if (index > 0) return;
    for (let first = outcomes.at(0); first !== undefined && first !== UNSETTLED; first = outcomes.at(0)) {
      const offset = offsets.shift();
      outcomes.shift();
      if (first === DELIVERED) {
        this.delivered++;
        this.lastDelivered = offset;
      } else this.dropped.add(first);
      this.firstTicket++;
    }
    this.cursor = offsets.at(0) ?? this.reader?.offset ?? this.cursor;
    this.stream.onMoved(this);
  }

  private load(reader: MessageReader): void {
    this.loading = reader;
    reader.records.readAheadBytes = this.readAheadBytes;
    void reader.records.load().then(() => {
      if (this.loading === reader) this.loading = undefined;
      this.onReadable();
    });
  }

  /** At the end of the log every pending message is outstanding. Any other count comes of records that were lost. */
  private reconcile(): void {
    const missing = this.pending - this.offsets.length;
    if (missing === 0 || this.counting !== undefined) return;
    if (missing > 0) this.dropped.add(this.lossReason, missing);
    else this.accepted -= missing;
    this.lossReason = 'damaged';
    this.stream.onMoved(this);
  }

  /** Has `visit` called in the background for each message that the log has now, from offset `start` on. */
  private count(start: number, visit: (message: Message) => void, onEnd?: () => void): void {
    const end = this.stream.nextOffset;
    if (start >= end) return;
    this.counting ??= { last: Promise.resolve() };
    const { counting } = this;
    const last = counting.last.then(async () => {
      await this.read(start).scan((message) => {
        if (this.counting === counting) visit(message);
        return this.counting === counting;
      }, end);
      if (this.counting !== counting) return;
      onEnd?.();
      if (counting.last !== last) return;
      this.counting = undefined;
      this.stream.onMoved(this);
      this.onReadable();
    });
    counting.last = last;
  }
}
