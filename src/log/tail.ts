import { Page } from './record.ts';

const SMALL_BLOCK_BYTES = 8 * 1024;
const BLOCK_BYTES = 128 * 1024;
/** Synced records stay this long, so that a reader just behind the writer does not go to the disk. */
const KEPT_BYTES = 512 * 1024;
/** With more logs than this, each keeps less. */
const FULL_TAILS = 32;
const MAX_SPARE_BLOCKS = 32;

/** Whole records, from position `start` on. */
export class Block extends Page {
  start = 0;
  length = 0;
  opensSegment = false;
}

/** What the tails of all the logs share, so that 256 streams do not take 256 times the memory of one. */
export class BlockPool {
  openLogs = 0;
  private readonly spare: Buffer[] = [];

  get keptBytes(): number {
    return KEPT_BYTES * Math.min(1, FULL_TAILS / this.openLogs);
  }

  /** Always a new object, since a reader of another log may still hold the old one. */
  take(size: number): Block {
    return new Block((size === BLOCK_BYTES ? this.spare.pop() : undefined) ?? size);
  }

  /** The block's memory is used again, which saves garbage collections. */
  release(block: Block): void {
    block.length = 0;
    if (block.bytes.length === BLOCK_BYTES && this.spare.length < MAX_SPARE_BLOCKS) this.spare.push(block.bytes);
  }
}

/** The end of a log, in memory: all that is not yet synced, and a little that is. The writer and readers share it. */
export class Tail {
  readonly blocks: Block[] = [];
  private opensSegment = true;

  constructor(
    public end: number,
    private readonly pool: BlockPool,
  ) {}

  /** The first position that is in memory. */
  get start(): number {
    return this.blocks.length > 0 ? this.blocks[0].start : this.end;
  }

  /** A block with room for `length` more bytes. */
  claim(length: number): Block {
    const last = this.blocks.length > 0 ? this.blocks[this.blocks.length - 1] : undefined;
    if (last !== undefined && !this.opensSegment && last.length + length <= last.bytes.length) return last;
    // A quiet log never needs more than one small block.
    const size = Math.max(length, last === undefined ? SMALL_BLOCK_BYTES : BLOCK_BYTES);
    const block = this.pool.take(size);
    block.start = this.end;
    block.opensSegment = this.opensSegment;
    this.opensSegment = false;
    this.blocks.push(block);
    return block;
  }

  commit(block: Block, length: number): void {
    block.length += length;
    this.end += length;
  }

  /** Makes the next record the first of a segment. */
  breakSegment(): void {
    this.opensSegment = true;
  }

  blockAt(position: number): Block | undefined {
    for (let i = this.blocks.length - 1; i >= 0; i--) {
      if (this.blocks[i].start <= position) return position < this.end ? this.blocks[i] : undefined;
    }
    return undefined;
  }

  /** Frees old blocks that lie wholly before `synced`. The last one stays, unless it is large and the logs are many. */
  trim(synced: number): void {
    const { blocks, pool } = this;
    while (blocks.length > 0) {
      const [{ start, length, bytes }] = blocks;
      const isKeptLast = blocks.length === 1 && (bytes.length <= BLOCK_BYTES || pool.openLogs <= FULL_TAILS);
      if (isKeptLast || start + length > synced || this.end - start <= pool.keptBytes) return;
      pool.release(blocks.splice(0, 1)[0]);
    }
  }

  /** Takes out the oldest block, synced or not. Its memory is not used again: a write may still be reading it. */
  abandonOldest(): Block | undefined {
    return this.blocks.shift();
  }
}
