import type { Limits } from './limits.ts';

/** The users of memory, in order of precedence: each account may have what the earlier accounts leave free. */
const ACCOUNTS = ['tables', 'caches', 'awaitingSync', 'input', 'output'] as const;
export type Account = (typeof ACCOUNTS)[number];

const DEFAULT_BYTES = 80 * 2 ** 20;
/** No account is left with less than this part, even by a table that an earlier release filled past today's limit. */
const MIN_FRACTION = 1 / 8;

/** `limits.memory`: the one bound on all the tables, caches and buffers that clients can fill. */
export class MemoryBudget {
  /** Each table, cache and buffer adds and subtracts its own bytes. */
  readonly used: Record<Account, number> = { tables: 0, caches: 0, awaitingSync: 0, input: 0, output: 0 };

  constructor(private readonly limits: Limits) {}

  get limitBytes(): number {
    return this.limits.memory ?? Math.max(DEFAULT_BYTES, this.limits.total_buffer * 1.25);
  }

  /** The most that one table may take. Two full ones leave a quarter for the buffers. */
  get tableBytes(): number {
    return (this.limitBytes * 3) / 8;
  }

  get cacheBytes(): number {
    return this.limitBytes / 10;
  }

  /** The most that a buffer account may hold now. */
  availableBytes(account: 'awaitingSync' | 'input' | 'output'): number {
    const { limitBytes } = this;
    let leftBytes = limitBytes;
    for (let i = 0; ACCOUNTS[i] !== account; i++) leftBytes -= this.used[ACCOUNTS[i]];
    return Math.max(leftBytes, limitBytes * MIN_FRACTION);
  }
}

/** What one table takes of the budget. */
export class TableMemory {
  bytes = 0;

  constructor(private readonly budget: MemoryBudget) {}

  add(bytes: number): void {
    this.bytes += bytes;
    this.budget.used.tables += bytes;
  }

  /** A full table takes no new entry. */
  isFull(): boolean {
    return this.bytes >= this.budget.tableBytes;
  }

  /** The entries of a full table may still grow by a quarter, even if it was opened past today's limit. */
  mayGrow(bytesAtOpen = 0): boolean {
    return this.bytes < 1.25 * Math.max(this.budget.tableBytes, bytesAtOpen);
  }
}
