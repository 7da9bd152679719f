import { describeError } from '../base/errors.ts';
import type { LogContext } from './context.ts';
import type { Allowance, Stream } from './stream.ts';

const MIN_SEGMENT_BYTES = 16 * 1024;
const MAX_SEGMENT_BYTES = 4 * 2 ** 20;

/** One part of the quota, and the streams that live in it. They make room only at one another's cost. */
export class Share implements Allowance {
  readonly streams = new Set<Stream>();
  maxBytes = 0;
  isFull = false;
  private tidying: Promise<void> | undefined;

  constructor(private readonly context: LogContext) {}

  get segmentBytes(): number {
    return Math.min(MAX_SEGMENT_BYTES, Math.max(MIN_SEGMENT_BYTES, Math.floor(this.maxBytes / 16)));
  }

  get usedBytes(): number {
    return [...this.streams].reduce((sum, { log }) => sum + log.sizeBytes, 0);
  }

  tidy(): void {
    this.tidying ??= this.removeSegments()
      .catch((error: unknown) => this.context.logger.error(`storage: cannot make room: ${describeError(error)}`))
      .then(() => (this.tidying = undefined));
  }

  async settle(): Promise<void> {
    await this.tidying;
  }

  /** Delivered history goes first, oldest first; then, where its policy allows, the oldest of the largest stream. */
  private async removeSegments(): Promise<void> {
    for (;;) {
      // Room is made a segment ahead, since it is looked for only when one starts.
      const isOver = this.usedBytes > this.maxBytes - this.segmentBytes;
      const streams = [...this.streams].filter(hasOldSegment);
      const endMs = ({ log }: Stream): number => log.segments[1].firstWallMs;
      const history = streams
        .filter((stream) => isDeliveredBefore(stream, stream.log.segments[1].firstOffset))
        .sort((a, b) => endMs(a) - endMs(b))
        .at(0);
      const victim = streams
        .filter(({ policy }) => policy.whenFull === 'drop-oldest')
        .sort((a, b) => b.log.sizeBytes - a.log.sizeBytes)
        .at(0);

      if (history !== undefined && (isOver || this.hasExpired(endMs(history)))) await history.log.removeOldest();
      else if (victim !== undefined && isOver) await this.dropOldest(victim);
      else return this.finish(isOver);
    }
  }

  private hasExpired(wallMs: number): boolean {
    const { clock, policy } = this.context;
    return clock.isTrusted() && clock.wallMs() - wallMs > policy.historyMs;
  }

  private async dropOldest(stream: Stream): Promise<void> {
    await stream.read(0).scan((message) => {
      for (const channel of stream.takersOf(message.topic)) channel.lose(message, 'quota');
    }, stream.log.segments[1].firstOffset);
    await stream.log.removeOldest();
    const advice = 'Raise storage.max_size, or mend what keeps them from being delivered.';
    this.context.logger.warn(`storage: ${stream.log.folder} is full, so its oldest messages are dropped. ${advice}`);
  }

  private finish(isOver: boolean): void {
    this.isFull = isOver;
    if (!isOver) return;
    // A segment that is still being written cannot be removed, even when all of it has been delivered.
    for (const stream of this.streams) {
      const isLarge = stream.log.segmentBytes > this.segmentBytes / 2;
      if (isLarge && isDeliveredBefore(stream, stream.nextOffset)) stream.startSegment();
    }
  }
}

function hasOldSegment({ log, neededFrom }: Stream): boolean {
  return log.segments.length > 1 && log.segments[1].start <= neededFrom;
}

function isDeliveredBefore({ channels, policy }: Stream, offset: number): boolean {
  if (channels.size === 0) return policy.awaitsChannels !== true;
  return [...channels.values()].every((channel) => channel.isDoneBefore(offset));
}
