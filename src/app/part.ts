import { isDeepStrictEqual } from 'node:util';
import type { Command } from '../platform/control.ts';
import type { Protocol } from '../protocols/config.ts';
import type { ListenerContext, Service } from '../protocols/listener.ts';
import type { Config } from './config/schema.ts';

export type ServeProtocol = (context: ListenerContext) => Promise<Service>;

/** One feature's place in the gateway. It imports the feature's code only when the config uses it. */
export interface Part {
  /** Brings it in line with the config, at the start and at each reload, touching only what changed. */
  apply?(config: Config): Promise<void>;
  /** Its keys in `status --json`. */
  status?(): object;
  /** Standing warnings, for `status`. */
  warnings?(): string[];
  /** What it answers on the control socket. */
  readonly commands?: Readonly<Record<string, Command>>;
  /** The kinds of listener that it serves. */
  readonly protocols?: Readonly<Partial<Record<Protocol, ServeProtocol>>>;
  stop?(): Promise<void>;
}

/** The whole, for the parts that show or drive it. */
export interface GatewayView {
  readonly config: Config;
  status(): Record<string, unknown>;
  findCommand(name: string): Command | undefined;
  findProtocol(name: Protocol): ServeProtocol | undefined;
}

/** Things that run for tables of the config. A reload restarts those whose table changed, and leaves the rest alone. */
export class RunningSet<Table, Item extends { stop(): Promise<void> | void }> {
  private readonly running = new Map<string, { table: Table; item: Item }>();

  constructor(
    private readonly keyOf: (table: Table) => string,
    private readonly start: (table: Table) => Promise<Item>,
  ) {}

  get(key: string): Item | undefined {
    return this.running.get(key)?.item;
  }

  items(): Item[] {
    return [...this.running.values()].map(({ item }) => item);
  }

  /** If one cannot start, the others still do, and the first error is thrown at the end. */
  async apply(tables: readonly Table[]): Promise<void> {
    const wanted = new Map(tables.map((table) => [this.keyOf(table), table]));
    const outdated = [...this.running].filter(([key, { table }]) => !isDeepStrictEqual(table, wanted.get(key)));
    for (const [key] of outdated) this.running.delete(key);
    await Promise.all(outdated.map(async ([, { item }]) => item.stop()));

    const errors: unknown[] = [];
    for (const [key, table] of wanted) {
      try {
        if (!this.running.has(key)) this.running.set(key, { table, item: await this.start(table) });
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}
