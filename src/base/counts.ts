/** Counts by reason. Reasons are words chosen by our code, never by a peer, which bounds the table. */
export class Counts {
  total = 0;
  private readonly byReason = new Map<string, number>();

  constructor(initial: Readonly<Record<string, number>> = {}) {
    for (const [reason, count] of Object.entries(initial)) this.add(reason, count);
  }

  add(reason: string, count = 1): void {
    this.total += count;
    this.byReason.set(reason, (this.byReason.get(reason) ?? 0) + count);
  }

  toJSON(): Record<string, number> {
    return Object.fromEntries(this.byReason);
  }
}
