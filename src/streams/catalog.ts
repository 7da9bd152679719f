import { randomUUID } from 'node:crypto';
import { describeError, FORBIDDEN, NOT_FOUND, RequestError } from '../base/errors.ts';
import { quote } from '../base/logger.ts';
import { TableMemory } from '../base/memory.ts';
import type { TopicTable } from '../base/topic-table.ts';
import type { CoreContext } from '../core/broker.ts';
import type { Store } from '../log/store.ts';
import type { StreamPolicy } from '../log/stream.ts';
import { Calls } from './calls.ts';
import type { DeliveryBudget } from './deliveries.ts';
import { readLabel, writeLabel } from './label.ts';
import { NamedStream, type Declaration } from './named-stream.ts';
import { checkDeclarable, checkName, JOURNAL, notStored, STREAMS_FOLDER, UNAVAILABLE } from './names.ts';

const MAX_STREAMS = 256;
const CATALOG = 'catalog';
/** Lists the folders of the streams last removed, since a crash can leave one and a power cut can bring one back. */
const REMOVED = '$removed';
const MAX_REMOVED = 64;

interface CatalogContext extends CoreContext {
  readonly calls: Calls;
}

type Changes = Partial<Omit<Declaration, 'version' | 'folder'>>;

/** A call is worth nothing after its timeout, so an RPC stream never refuses new ones for the sake of old. */
function policyOf({ rpc }: Declaration): StreamPolicy {
  return { whenFull: rpc ? 'drop-oldest' : 'refuse', awaitsChannels: !rpc };
}

/** The streams, by name. A change resolves once it is safe from a power cut. */
class Catalog {
  readonly streams = new Map<string, NamedStream>();
  /** Called when a stream has been declared, changed or removed. The key is the watcher's owner. */
  readonly watchers = new Map<object, () => void>();
  private readonly captures = new Map<string, () => void>();
  private readonly budget: DeliveryBudget;
  private lastChange: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly context: CatalogContext,
    private readonly store: Store<Declaration | string[]>,
  ) {
    this.budget = { memory: new TableMemory(context.storage.context.memory), throttled: new Set(), consumers: 0 };
    const saved = store.get(JOURNAL) as Declaration | undefined;
    const declaration = saved ?? { ...this.newDeclaration(), folder: '', createdTime: 0 };
    this.streams.set(
      JOURNAL,
      new NamedStream(JOURNAL, context.journal, declaration, context.clock, context.calls, this.budget),
    );
  }

  static async open(context: CatalogContext): Promise<Catalog> {
    const catalog = new Catalog(context, await context.storage.openStore(`${STREAMS_FOLDER}/${CATALOG}`));
    await catalog.sweep();
    for (const [name, declaration] of catalog.declarations()) await catalog.openStream(name, declaration);
    return catalog;
  }

  find(name: string): NamedStream {
    const found = this.streams.get(name);
    if (found !== undefined) return found;
    checkName('stream', name);
    throw new RequestError(NOT_FOUND, `there is no stream ${quote(name)}. Declare it first`);
  }

  /** Makes the stream, or changes the one of that name. */
  declare(name: string, changes: Changes): Promise<NamedStream> {
    return this.serialize(async () => {
      checkDeclarable(name);
      const known = this.streams.get(name);
      if (known !== undefined) return this.amend(known, changes);
      if (this.streams.size > MAX_STREAMS) {
        throw new RequestError(FORBIDDEN, `there are ${MAX_STREAMS} declared streams, the most allowed. Remove one`);
      }
      const declaration = { ...this.newDeclaration(), ...changes };
      await this.save(name, declaration).catch((error: unknown) => {
        this.store.delete(name);
        throw error;
      });
      return this.openStream(name, declaration);
    });
  }

  setPaused(name: string, paused: boolean): Promise<NamedStream> {
    return this.serialize(() => this.amend(this.find(name), { paused }));
  }

  /** Deletes the stream with its messages and channels. Resolves to false if there is none. */
  remove(name: string): Promise<boolean> {
    return this.serialize(async () => {
      checkName('stream', name);
      if (name === JOURNAL) throw new RequestError(FORBIDDEN, 'the journal is built in, and cannot be removed');
      const named = this.streams.get(name);
      if (named === undefined) return false;
      await this.save(REMOVED, [named.declaration.folder, ...this.removedFolders()].slice(0, MAX_REMOVED));
      this.store.delete(name);
      this.streams.delete(name);
      this.captures.get(name)?.();
      this.captures.delete(name);
      named.close();
      // The files are deleted only after the removal is synced, so the stream never comes back with a part missing.
      await this.synced();
      await this.context.storage.removeStream(named.stream);
      return true;
    });
  }

  async close(): Promise<void> {
    await this.lastChange;
    for (const named of this.streams.values()) named.close();
  }

  private serialize<Result>(change: () => Promise<Result>): Promise<Result> {
    const result = this.lastChange.then(change);
    this.lastChange = result.then(
      () => this.watchers.forEach((watcher) => watcher()),
      () => {},
    );
    return result;
  }

  private newDeclaration(): Declaration {
    const createdTime = this.context.clock.wallMs();
    return { version: 1, folder: randomUUID(), rpc: false, paused: false, properties: '{}', appid: null, createdTime };
  }

  private async amend(named: NamedStream, changes: Changes): Promise<NamedStream> {
    const declaration = { ...named.declaration, ...changes };
    await this.save(named.name, declaration);
    named.declaration = declaration;
    for (const group of named.groups.values()) group.wake();
    if (named.name === JOURNAL) return named;
    Object.assign(named.stream.policy, policyOf(declaration));
    await this.label(named.name, declaration);
    return named;
  }

  private async openStream(name: string, declaration: Declaration): Promise<NamedStream> {
    const { storage, broker, clock, calls } = this.context;
    await this.label(name, declaration);
    const path = `${STREAMS_FOLDER}/${declaration.folder}`;
    const stream = await storage.openStream(path, 'streams', policyOf(declaration));
    const named = new NamedStream(name, stream, declaration, clock, calls, this.budget);
    this.streams.set(name, named);
    this.captures.set(name, broker.capture(stream, [`${name}/#`]));
    return named;
  }

  /** The label is only a spare copy of the declaration, so a failure to write it does not fail the request. */
  private async label(name: string, declaration: Declaration): Promise<void> {
    const { storage, logger } = this.context;
    await writeLabel(storage.context.disk, { name, declaration }).catch((error: unknown) =>
      logger.warn(`storage: cannot label the folder of the stream ${quote(name)}: ${describeError(error)}`, 'label'),
    );
  }

  private declarations(): Map<string, Declaration> {
    const entries = [...this.store.entries()].filter(([name]) => name !== JOURNAL && name !== REMOVED);
    return new Map(entries as [string, Declaration][]);
  }

  private async save(key: string, value: Declaration | string[]): Promise<void> {
    if (!this.store.set(key, value)) throw new RequestError(UNAVAILABLE, 'there is no room for more declarations');
    await this.synced();
  }

  private async synced(): Promise<void> {
    if (!(await this.store.log.synced())) throw notStored();
  }

  private removedFolders(): string[] {
    return (this.store.get(REMOVED) as string[] | undefined) ?? [];
  }

  /** Deletes or restores each folder that no declaration names: its stream was removed, or the catalog damaged. */
  private async sweep(): Promise<void> {
    const { storage, logger } = this.context;
    const { disk } = storage.context;
    // If the listing fails, the next start sweeps. The catalog's own log reports the fault.
    const folders = (await disk.list(STREAMS_FOLDER).catch(() => [])).map(({ name }) => name);
    const inUse = new Set([CATALOG, ...[...this.declarations().values()].map(({ folder }) => folder)]);
    for (const folder of folders.filter((name) => !inUse.has(name))) {
      const path = `${STREAMS_FOLDER}/${folder}`;
      // A folder that cannot be deleted only takes up space until the next start.
      if (this.removedFolders().includes(folder)) await disk.remove(path).catch(() => {});
      else if (!(await this.restore(folder, folders)))
        logger.warn(`storage: ${path} belongs to no declared stream. Delete it to get its space back.`);
    }
  }

  /** Declares a folder's stream again from its label, and returns whether it could. */
  private async restore(folder: string, folders: string[]): Promise<boolean> {
    const label = await readLabel(this.context.storage.context.disk, folder);
    if (label === undefined) return false;
    // Damage can also bring back the declaration of an earlier stream of that name, whose folder is gone.
    const current = this.declarations().get(label.name);
    if (current !== undefined && folders.includes(current.folder)) return false;
    if (!this.store.update(label.name, { ...label.declaration, folder })) return false;
    this.context.logger.warn(`storage: the catalog had lost the stream ${quote(label.name)}, which is restored`);
    return true;
  }
}

/** What all zbus listeners and the control socket share. */
export interface StreamHub extends CatalogContext {
  readonly topics: TopicTable;
  readonly catalog: Catalog;
}

export async function openHub(services: Omit<StreamHub, 'calls' | 'catalog'>): Promise<StreamHub> {
  const context = { ...services, calls: new Calls(services.clock) };
  return { ...context, catalog: await Catalog.open(context) };
}
