import type { Timer } from '../base/clock.ts';
import { Queue } from '../base/queue.ts';
import type { Child } from './child.ts';
import type { ComponentConfig } from './config.ts';
import type { ComponentContext } from './context.ts';
import type { Output } from './output.ts';
import type { Role } from './role.ts';
import type { ChildMessage, Id } from './serializer.ts';

const MAX_IDLE_MS = 200;
/** A spout is answered only between its turns, and one turn may emit any number of tuples. */
const MAX_UNANSWERED = 100_000;

/** Gives a spout its turns: `next`, `ack` or `fail`, one at a time, each ended by its `sync`. */
export class Spout implements Role {
  private child: Child | undefined;
  /** Ids that wait for a sync to be started, and those that wait for it to end. */
  private unsynced: Id[] = [];
  private syncing: Id[] = [];
  private readonly answers = new Queue<{ command: 'ack' | 'fail'; id: Id }>();
  /** Whether nothing has been published since the last `next`. */
  private isIdle = false;
  private idleMs = 0;
  private rest: Timer | undefined;
  private onDrained: (() => void) | undefined;

  constructor(
    private readonly context: ComponentContext,
    private readonly config: ComponentConfig,
    private readonly output: Output,
  ) {}

  private get pending(): number {
    return this.unsynced.length + this.syncing.length + this.answers.length;
  }

  onReady(child: Child): void {
    this.child = child;
  }

  onMessage(message: ChildMessage): void {
    const { child } = this;
    if (child === undefined) return;
    if (message.command === 'sync') child.awaited = undefined;
    if (message.command !== 'emit') return;
    const { id } = message;
    const isPublished = this.output.publish(message, 0) === undefined;
    if (isPublished) {
      this.isIdle = false;
      this.idleMs = 0;
    }
    if (id === undefined) return;
    if (isPublished) this.unsynced.push(id);
    else this.answers.push({ command: 'fail', id });
    if (this.pending > MAX_UNANSWERED) child.kill(`emitted more than ${MAX_UNANSWERED} tuples with no sync`);
  }

  onBatchEnd(): void {
    if (this.syncing.length === 0 && this.unsynced.length > 0) this.sync();
    this.giveTurn();
  }

  onTick(): void {}

  /** A new run would not know the old one's ids. */
  onEnded(): void {
    this.child = undefined;
    this.unsynced = [];
    this.syncing.length = 0;
    this.answers.clear();
    this.onDrained?.();
  }

  drain(done: () => void): void {
    this.onDrained = done;
    if (this.child === undefined) done();
    else this.giveTurn();
  }

  close(): void {
    this.child = undefined;
    this.rest?.cancel();
  }

  status(): object {
    return {};
  }

  private sync(): void {
    const ids = (this.syncing = this.unsynced);
    this.unsynced = [];
    this.output.whenStored((stored) => {
      for (const id of ids.splice(0)) this.answers.push({ command: stored ? 'ack' : 'fail', id });
      // A spout that sends again at once what failed must not race a dead disk.
      if (!stored) this.restFor(MAX_IDLE_MS);
      this.onBatchEnd();
    });
  }

  private giveTurn(): void {
    const { child } = this;
    if (child === undefined || child.awaited !== undefined) return;
    const answer = this.answers.shift();
    if (answer !== undefined) return ask(child, answer.command, answer.id);
    if (this.onDrained !== undefined) return this.pending === 0 ? this.onDrained() : undefined;
    if (this.rest !== undefined || this.pending >= this.config.max_pending) return;
    if (this.isIdle) return this.restFor(Math.min(MAX_IDLE_MS, this.idleMs * 2 + 1));
    this.isIdle = true;
    ask(child, 'next');
  }

  private restFor(delayMs: number): void {
    this.idleMs = delayMs;
    this.rest ??= this.context.clock.after(delayMs, () => {
      this.rest = undefined;
      this.isIdle = false;
      this.giveTurn();
    });
  }
}

function ask(child: Child, command: 'next' | 'ack' | 'fail', id?: Id): void {
  child.awaited = `${command} with sync`;
  child.serializer.writeSpoutCommand(child.input, command, id);
}
