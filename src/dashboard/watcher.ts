/** Someone who is sent events as they happen, and may be slow to take them. */
export interface Watcher<Item> {
  emit(item: Item): unknown;
  /** How many bytes it has yet to take. */
  backlog(): number;
  readonly closed: Promise<void>;
}

/** How much was left out because the watcher was behind. */
export interface Skipped {
  skipped: number;
}

/** Bounds a watcher's backlog by leaving things out, and tells it how much once it has caught up. */
export class Pace {
  private skipped = 0;

  constructor(
    private readonly watcher: Watcher<Skipped>,
    private readonly maxBacklogBytes: number,
  ) {}

  /** Whether there is room for another event. If not, `amount` counts as left out. */
  admits(amount: number): boolean {
    const hasRoom = this.watcher.backlog() <= this.maxBacklogBytes;
    if (hasRoom && this.skipped > 0) this.watcher.emit({ skipped: this.skipped });
    this.skipped = hasRoom ? 0 : this.skipped + amount;
    return hasRoom;
  }
}
