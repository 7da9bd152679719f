import { isDeepStrictEqual } from 'node:util';
import type { Api, CommandHandlers } from '../api/commands.ts';
import type { Status } from '../api/status.ts';
import type { SharedState } from '../protocols/table.ts';
import type { Config } from './config/schema.ts';
import type { ConfigSource } from './config/source.ts';

/** A change of config that has been prepared. Exactly one of the two is called. */
export interface Change {
  /** Must not fail. What cannot be undone, such as a smaller quota, happens here. */
  commit(): Promise<void> | void;
  abort?(): Promise<void>;
}

/** One feature's place in the gateway. The feature's code is imported only when the config uses it. */
export interface Feature {
  /**
   * Called at the start and at each reload. Does all that can fail, such as loading code and binding addresses, and changes
   * nothing that is running. A `UserError` refuses the config.
   */
  prepare?(next: Config): Promise<Change>;
  status?(): Partial<Status>;
  /** The warnings that apply now, for `status`. */
  warnings?(): string[];
  /** The commands of the API that the feature carries out. */
  readonly commands?: Partial<CommandHandlers>;
  stop?(): Promise<void>;
}

/** A feature that fills these keys of the status. */
export interface Reporting<Key extends keyof Status> extends Feature {
  status(): Pick<Status, Key>;
}

/** A feature that keeps state which several listeners use. */
export interface Sharing<Key extends keyof SharedState> {
  readonly shared: Pick<SharedState, Key>;
}

/** The whole gateway, for the features that show or drive it. */
export interface GatewayView extends Api {
  readonly config: Config;
  /** Changes the overlays. Absent if the config was given whole, as the demo's cloud's is. */
  readonly source: ConfigSource | undefined;
  status(): Status;
}

interface Runnable<Table> {
  /** Applies a changed table without a restart. Returns false if the change needs a restart. */
  update?(table: Table): boolean;
  status(): unknown;
  stop(): Promise<void> | void;
}

const statusOf = <Item extends { status(): unknown }>(item: Item): ReturnType<Item['status']> =>
  item.status() as ReturnType<Item['status']>;

/** Things that run for tables of the config. A reload restarts those whose table changed, and leaves the rest alone. */
export class RunningSet<Table, Item extends Runnable<Table>> {
  private readonly running = new Map<string, { table: Table; item: Item }>();
  /** The last status of each item whose successor has yet to start. */
  private readonly restarting = new Map<string, ReturnType<Item['status']>>();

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

  /** An item stays in this list while it restarts, which can take seconds. */
  statuses(): ReturnType<Item['status']>[] {
    return [...this.items().map(statusOf), ...this.restarting.values()];
  }

  /** Every outdated item stops before any item starts, since a new item may need an old one's port or client id. */
  async apply(tables: readonly Table[]): Promise<void> {
    const wanted = new Map(tables.map((table) => [this.keyOf(table), table]));
    for (const [key, running] of this.running) {
      const table = wanted.get(key);
      if (table !== undefined && running.item.update?.(table) === true) running.table = table;
    }
    const outdated = [...this.running].filter(([key, { table }]) => !isDeepStrictEqual(table, wanted.get(key)));
    for (const [key, { item }] of outdated) {
      if (wanted.has(key)) this.restarting.set(key, statusOf(item));
      this.running.delete(key);
    }
    try {
      await Promise.all(outdated.map(async ([, { item }]) => item.stop()));
      for (const [key, table] of wanted) {
        if (!this.running.has(key)) this.running.set(key, { table, item: await this.start(table) });
        this.restarting.delete(key);
      }
    } finally {
      this.restarting.clear();
    }
  }
}
