import { describeError } from '../../base/errors.ts';
import { quote } from '../../base/logger.ts';
import { LruMap } from '../../base/lru-map.ts';
import type { Message } from '../../base/message.ts';
import { Queue } from '../../base/queue.ts';
import type { Channel } from '../../log/channel.ts';
import { CommitQueue } from '../../log/commit-queue.ts';
import { DedupWindow } from '../../log/dedup-window.ts';
import type { MessageReader } from '../../log/message-reader.ts';
import type { Stream } from '../../log/stream.ts';
import { DeadLetters, openDeadLetterStream, SET_ASIDE } from '../../streams/dead-letters.ts';
import { everyTopicOf, MAX_IN_FLIGHT, setAsideFolder } from '../config.ts';
import type { UpstreamContext } from '../context.ts';

/** A message within this many offsets after the last one is found by reading on, and any other by seeking. */
const NEAR_OFFSETS = 20_000;
const RETRY_CHANNEL = 'retry';
const MAX_KEPT_LATE = 256;

interface Job {
  readonly from: Channel;
  readonly ticket: number;
  readonly offset: number;
  readonly reason: string;
}

/**
 * The messages that one upstream could not deliver: a stream of their own, made when the first is refused, with the
 * reason as each one's annotation. Its channel's pending messages are those that can still be retried.
 */
export class UpstreamDeadLetters {
  letters: DeadLetters | undefined;
  channel: Channel | undefined;
  /** A retry is over when this many of the channel's `accepted` messages have been taken. */
  private retryEnd = 0;
  private readonly jobs = new Queue<Job>();
  /** Jobs whose copies wait for a sync. */
  private readonly unsynced: CommitQueue<Job>;
  private copied = new DedupWindow();
  /** By offset: the messages whose copies were synced only after a rewind had cancelled their tickets. */
  private readonly keptLate = new LruMap<number, Channel>(MAX_KEPT_LATE);
  private working: Promise<void> | undefined;
  private reading: { from: Channel; reader: MessageReader } | undefined;

  /** `onChange` is called when there may be more to send. */
  constructor(
    private readonly context: UpstreamContext,
    private readonly config: { name: string; out: readonly string[] },
    private readonly onChange: () => void,
  ) {
    this.unsynced = new CommitQueue(context.storage, {
      sync: (done) => this.letters?.stream.log.sync(done),
      // A cursor must not pass a message whose copy a power cut could take, unless that alone stops live readings.
      keeps: ({ from, ticket }) => from.outstanding < MAX_IN_FLIGHT && from.offsetOf(ticket) !== undefined,
      release: (jobs, stored) => {
        for (const { from, ticket, offset } of jobs) {
          if (stored && from.offsetOf(ticket) === undefined) this.keptLate.set(offset, from);
          from.drop(ticket, SET_ASIDE);
        }
        onChange();
      },
    });
  }

  /** The channel, while a retry has more to take from it. */
  get retrying(): Channel | undefined {
    const { channel } = this;
    return channel && channel.accepted - channel.pending + channel.outstanding < this.retryEnd ? channel : undefined;
  }

  async openIfPresent(): Promise<void> {
    if (await this.context.storage.mayHold(setAsideFolder(this.config.name))) await this.open();
  }

  /** Keeps a message that is out on `from`, and settles its ticket once the copy is synced. */
  add(from: Channel, ticket: number, reason: string): void {
    const offset = from.offsetOf(ticket);
    if (offset === undefined) return;
    this.jobs.push({ from, ticket, offset, reason });
    this.working ??= this.work();
  }

  /**
   * Settles a message that is taken again though its copy is synced, and returns whether it was one. If the broker hangs
   * up on a later message sooner than the disk syncs, the cursor would otherwise never pass it.
   */
  dropIfKept(from: Channel, ticket: number, offset: number): boolean {
    if (this.keptLate.size === 0 || this.keptLate.get(offset) !== from) return false;
    this.keptLate.delete(offset);
    from.drop(ticket, SET_ASIDE);
    return true;
  }

  /** Sends the present dead letters again, and returns their number. */
  retry(): number {
    this.retryEnd = this.channel?.accepted ?? 0;
    this.onChange();
    return this.channel?.pending ?? 0;
  }

  /** Drops all dead letters, and returns their number. */
  discard(): number {
    this.retryEnd = 0;
    this.copied = new DedupWindow();
    return this.letters?.discard() ?? 0;
  }

  async close(): Promise<void> {
    await this.working;
    if (this.letters !== undefined) await this.context.storage.closeStream(this.letters.stream);
    this.unsynced.clear();
  }

  private async open(): Promise<Stream> {
    const { name, out } = this.config;
    const stream = await openDeadLetterStream(this.context.storage, setAsideFolder(name));
    this.letters = new DeadLetters(stream, RETRY_CHANNEL);
    this.channel = stream.openChannel(RETRY_CHANNEL, { filters: everyTopicOf(out) }, 0);
    this.channel.onReadable = this.onChange;
    return stream;
  }

  private async work(): Promise<void> {
    const { logger } = this.context;
    const stream = await Promise.resolve(this.letters?.stream ?? this.open()).catch((error: unknown) =>
      logger.error(describeError(error)),
    );
    for (let job = this.jobs.shift(); job !== undefined; job = this.jobs.shift()) {
      const { from, ticket, offset, reason } = job;
      const message = await this.find(from, offset);
      if (stream === undefined) from.drop(ticket, 'disk-failed');
      else if (message === undefined) from.drop(ticket, from.whyMissing(offset));
      else {
        this.keep(stream, from, message, reason);
        this.unsynced.add(job);
      }
    }
    this.reading = this.working = undefined;
    this.unsynced.flush();
    this.onChange();
  }

  private keep(stream: Stream, from: Channel, message: Message, reason: string): void {
    const { name } = this.config;
    // A message that is refused again, because its ticket was lost with the connection, is kept once.
    if (this.copied.has(from.name, message.offset)) return;
    this.copied.add(from.name, message.offset);
    message.dedupScope = '';
    message.annotations = Buffer.from(reason);
    message.batchIndex = message.batchSize = 0;
    stream.appendCopy(message);
    const advice = 'See "ferrule upstream refused".';
    const text = `upstream ${name}: set aside a message on ${quote(message.topic.name)}: ${reason}. ${advice}`;
    this.context.logger.warn(text, `upstream ${name} set aside`);
  }

  /** A message in flight is only a ticket, so it is read again. The quota or a failed disk may have taken it since. */
  private async find(from: Channel, offset: number): Promise<Message | undefined> {
    const ahead = this.reading?.from === from ? offset - this.reading.reader.offset : -1;
    if (this.reading === undefined || ahead < 0 || ahead > NEAR_OFFSETS) {
      this.reading = { from, reader: from.read(offset) };
    }
    return this.reading.reader.copyAt(offset);
  }
}
