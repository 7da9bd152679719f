/** A device chooses its field names, so the table of them needs a bound. */
export const MAX_FIELDS = 256;

/** The unit of each of a device's fields. */
export class Units {
  /** Rises with each change. */
  version = 0;
  private readonly byField = new Map<string, string>();

  set(field: string, unit: string): void {
    const known = this.byField.get(field);
    if (known === unit || (known === undefined && this.byField.size >= MAX_FIELDS)) return;
    this.byField.set(field, unit);
    this.version++;
  }

  toJSON(): Record<string, string> {
    return Object.fromEntries(this.byField);
  }
}
