import type { TopicTable } from '../../base/topic-table.ts';
import { Calls } from './streams/calls.ts';
import { Catalog, type CatalogContext } from './streams/catalog.ts';

export interface HubContext extends CatalogContext {
  readonly topics: TopicTable;
}

/** What all zbus listeners and the control socket share. */
export interface Hub extends HubContext {
  readonly catalog: Catalog;
  readonly calls: Calls;
  /** The bytes of every client's unfinished requests and transactions, which `limits.total_buffer` bounds. */
  heldBytes: number;
}

export async function openHub(context: HubContext): Promise<Hub> {
  return { ...context, catalog: await Catalog.open(context), calls: new Calls(context.clock), heldBytes: 0 };
}
