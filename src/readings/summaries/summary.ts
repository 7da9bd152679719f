import type { SummaryStatus } from '../../api/status.ts';
import { sleep, type Timer } from '../../base/clock.ts';
import type { TimeSlice } from '../../base/time-slice.ts';
import type { CoreContext } from '../../core/broker.ts';
import { isRefusal, type Link } from '../../core/link.ts';
import type { Channel } from '../../log/channel.ts';
import { SUMMARY_PREFIX, type SummaryConfig } from './config.ts';
import { WINDOW_BYTES, type SavedWindow } from './window.ts';
import { bytesForEach, summaryMessage, Windows, type ClosedWindow } from './windows.ts';

/** A checkpoint lets the journal remove the readings before it, and shortens the replay after a crash. */
const CHECKPOINT_BYTES = 256 * 1024;
const CHECKPOINT_MS = 60_000;
/** What a reading's record takes beside its payload, roughly. */
const RECORD_BYTES = 64;
/** The journal remembers twice as many ids of one scope. */
const MAX_PUBLISHING = 128;
const READINGS_PER_STEP = 256;
const RETRY_MS = 1000;
const MAX_CLOCK_WAIT_MS = 600_000;
const STORAGE_FULL = 'it cannot publish: storage is full';
const TOO_MANY_WINDOWS =
  'it has too many topics or fields, so some windows close early. Give it a narrower filter, or have fewer summaries';

/** The channel's `settings`. They are in one record with its cursor, so a crash keeps both or neither. */
interface Checkpoint {
  version: 1;
  windows: SavedWindow[];
  outbox: ClosedWindow[];
}

/** The windows that have closed and wait to be published. While it is full, the summary takes no readings. */
class Outbox {
  readonly windows: ClosedWindow[] = [];
  private bytes = 0;

  constructor(
    private readonly maxBytes: () => number,
    saved: readonly ClosedWindow[] = [],
  ) {
    for (const window of saved) this.add(window);
  }

  isFull(): boolean {
    return this.windows.length >= MAX_PUBLISHING || this.bytes >= this.maxBytes();
  }

  add(window: ClosedWindow): void {
    this.windows.push(window);
    this.bytes += WINDOW_BYTES + window.data.length;
  }

  /** Removes the oldest. */
  remove(count: number): void {
    for (const { data } of this.windows.splice(0, count)) this.bytes -= WINDOW_BYTES + data.length;
  }
}

/**
 * Runs one `[[summary]]` on its channel, and counts each stored reading in exactly one summary:
 *
 * 1. The cursor moves only in a checkpoint, with the windows that hold the readings before it.
 * 2. A window that closes goes to the outbox, and is published once a checkpoint of that is synced.
 * 3. It leaves the outbox once its message is synced. If a crash comes first, the message's id shows whether it was stored.
 *
 * If the disk fails, summaries still go out, as readings do. A crash can then repeat some.
 */
export class Summary {
  private readonly windows: Windows;
  private readonly outbox: Outbox;
  private readonly link: Link;
  /** The size of the readings that were taken since the last checkpoint. */
  private takenBytes = 0;
  private isPublishing = false;
  private published = 0;
  private isRefused = false;
  private isYielding = false;
  private isStopped = false;
  private wakeTimer: Timer | undefined;
  private checkpointTimer: Timer | undefined;

  constructor(
    private readonly context: CoreContext,
    private readonly config: SummaryConfig,
    private readonly channel: Channel,
    private readonly slice: TimeSlice,
    summaryCount: () => number,
  ) {
    const saved = channel.settings as Checkpoint | undefined;
    const maxBytes = (): number => bytesForEach(summaryCount());
    this.outbox = new Outbox(maxBytes, saved?.outbox);
    this.windows = new Windows(config, context.clock, maxBytes, (window) => this.outbox.add(window), saved?.windows);
    this.link = context.broker.connect({ clientId: SUMMARY_PREFIX + config.name, trusted: true });
    channel.onReadable = () => this.run();
    this.run();
  }

  status(): SummaryStatus {
    const { name, of, every } = this.config;
    const { delivered, pending, outstanding, dropped } = this.channel;
    return {
      name,
      of,
      every_s: every / 1000,
      counted: delivered + outstanding,
      pending: Math.max(0, pending - outstanding),
      dropped: dropped.toJSON(),
      windows: this.windows.size,
      published: this.published,
      skipped: this.windows.skipped.toJSON(),
      problem: this.isRefused ? STORAGE_FULL : this.windows.isFull ? TOO_MANY_WINDOWS : undefined,
    };
  }

  /** The open windows and the outbox stay with the channel, for its next reader. */
  stop(): void {
    this.isStopped = true;
    this.wakeTimer?.cancel();
    this.checkpoint();
    this.channel.rewind();
    this.link.close();
  }

  private run(): void {
    if (this.isStopped || this.isYielding) return;
    const { clock } = this.context;
    // A clock that is set soon after the boot corrects the times of the readings so far, and they then fill whole windows.
    const awaitsClock = !clock.isTrusted() && clock.monotonicMs() < Math.min(this.config.every, MAX_CLOCK_WAIT_MS);
    if (awaitsClock) return this.wakeAfter(RETRY_MS);
    // A window must not close on time while its readings still wait.
    if (this.take() && this.wakeTimer === undefined) this.wakeAfter(this.windows.closeDue());
    if (this.outbox.windows.length === 0 || this.isPublishing) return;
    this.isPublishing = true;
    void (this.context.journal.isFull() ? this.waitForRoom() : this.publish()).then(() => {
      this.isPublishing = false;
      this.run();
    });
  }

  /** Counts the readings that wait. Returns whether it took them all. */
  private take(): boolean {
    const { channel, windows, outbox } = this;
    for (let count = 0; !outbox.isFull(); count++) {
      if (count % READINGS_PER_STEP === 0 && !this.slice.take()) return this.yield();
      const message = channel.next();
      if (message === undefined) return !channel.isLoading && channel.pending <= channel.outstanding;
      if (this.takenBytes === 0)
        this.checkpointTimer = this.context.clock.after(CHECKPOINT_MS, () => this.checkpoint());
      this.takenBytes += RECORD_BYTES + message.end - message.start;
      windows.add(message);
      if (this.takenBytes >= CHECKPOINT_BYTES) this.checkpoint();
    }
    return false;
  }

  private yield(): false {
    this.isYielding = true;
    this.slice.wait(() => {
      this.isYielding = false;
      this.run();
    });
    return false;
  }

  private wakeAfter(delayMs: number): void {
    this.wakeTimer?.cancel();
    this.wakeTimer = undefined;
    if (delayMs === Infinity) return;
    this.wakeTimer = this.context.clock.after(delayMs, () => {
      this.wakeTimer = undefined;
      this.run();
    });
  }

  private checkpoint(): void {
    const { channel } = this;
    const { lastTicket, outstanding } = channel;
    this.checkpointTimer?.cancel();
    this.takenBytes = 0;
    channel.settings = {
      version: 1,
      windows: this.windows.save(),
      outbox: [...this.outbox.windows],
    } satisfies Checkpoint;
    // Newest first, so that the cursor moves once.
    for (let i = 0; i < outstanding; i++) channel.acknowledge(lastTicket - i);
    this.context.journal.onMoved(channel);
  }

  private async publish(): Promise<void> {
    const { journal } = this.context;
    // A channel stores nothing new until a change of its filter has been counted.
    await this.channel.counted();
    if (this.isStopped) return;
    const batch = this.outbox.windows.slice(0, MAX_PUBLISHING);
    this.checkpoint();
    journal.saveChannels();
    const isSynced = await journal.log.synced();
    if (this.isStopped) return;
    const refused = batch.findIndex((window) => !this.send(window, isSynced));
    this.isRefused = refused >= 0;
    await journal.log.synced();
    if (this.isStopped) return;
    this.outbox.remove(this.isRefused ? refused : batch.length);
    this.checkpoint();
    if (this.isRefused) await this.waitForRoom();
  }

  /** If only this summary's own backlog fills the journal, waiting would stop every device for ever. */
  private async waitForRoom(): Promise<void> {
    const { channel, outbox } = this;
    const { clock, journal } = this.context;
    const mayFreeSome = ({ name, pending }: Channel): boolean => pending > 0 && !name.startsWith(SUMMARY_PREFIX);
    this.isRefused = true;
    if (outbox.isFull() && ![...journal.channels.values()].some(mayFreeSome)) {
      this.windows.skipped.add('storage-full', outbox.windows.length);
      outbox.remove(outbox.windows.length);
    }
    if (channel.outstanding > 0) this.checkpoint();
    await sleep(clock, RETRY_MS);
  }

  /** Returns false if the journal has no room. */
  private send(window: ClosedWindow, isSynced: boolean): boolean {
    const { clock, journal } = this.context;
    const message = summaryMessage(window, this.config.name, clock);
    message.dedupScope = message.origin;
    message.dedupId = window.offset % 2 ** 32;
    if (journal.dedupWindow.has(message.dedupScope, message.dedupId)) return true;
    // Nobody may see a message that a power cut could take back, since it would then come again with another `seq`.
    message.exactlyOnce = isSynced;
    if (isRefusal(this.link.publish(message))) return false;
    this.published++;
    return true;
  }
}
