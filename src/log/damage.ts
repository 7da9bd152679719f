import type { DamageReporter, Surroundings } from './context.ts';

const FOLDER = 'damaged';
/** With these, the copies never take more than 1 MB. */
const MAX_FILES = 32;
const MAX_FILE_BYTES = 32 * 1024;
const MAX_REMEMBERED = 1024;

/** Reports each stretch of damage once, however many readers pass it, and sets a copy of its bytes aside. */
export class Damage implements DamageReporter {
  private readonly seen = new Set<string>();
  private copying: Promise<void> = Promise.resolve();

  constructor(
    private readonly surroundings: Surroundings,
    private readonly totals: { damagedBytes: number },
  ) {}

  report(path: string, at: number, count: number): void {
    const name = `${path.replaceAll('/', '_')}@${at}`;
    if (this.seen.has(name) || count <= 0) return;
    this.totals.damagedBytes += count;
    if (this.seen.size >= MAX_REMEMBERED) return;
    this.seen.add(name);
    this.copying = this.copying.then(async () => {
      // It is news unless an earlier run has set it aside. The disk that damaged it may well fail here too.
      const kept = await this.copy(path, at, count, name).catch(() => 'They could not be copied.');
      const text = `storage: skipped ${count} damaged bytes at byte ${at} of ${path}. ${kept}`;
      if (kept !== undefined) this.surroundings.logger.warn(text, 'storage damage');
    });
  }

  async settle(): Promise<void> {
    await this.copying;
  }

  /** Resolves to words that say where the copy is; undefined if it was there already. */
  private async copy(path: string, at: number, count: number, name: string): Promise<string | undefined> {
    const { disk } = this.surroundings;
    const names = (await disk.list(FOLDER)).map((entry) => entry.name).sort();
    if (names.some((other) => other.endsWith(`-${name}`))) return undefined;
    const bytes = Buffer.alloc(Math.min(count, MAX_FILE_BYTES));
    const source = await disk.open(path);
    await source.read(bytes, at).finally(() => source.close());

    for (const oldest of names.slice(0, 1 - MAX_FILES)) await disk.remove(`${FOLDER}/${oldest}`);
    const number = (parseInt(names.at(-1) ?? '', 10) || 0) + 1;
    const copyPath = `${FOLDER}/${String(number).padStart(6, '0')}-${name}`;
    const copy = await disk.create(copyPath);
    await copy.write([bytes], 0).finally(() => copy.close());
    return `They are set aside in ${copyPath}.`;
  }
}
