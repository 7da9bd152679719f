import type { TopicTable } from '../../base/topic-table.ts';
import { Calls } from './streams/calls.ts';
import { Catalog, type CatalogContext } from './streams/catalog.ts';

/** What all zbus listeners and the control socket share. */
export interface Hub extends CatalogContext {
  readonly topics: TopicTable;
  readonly catalog: Catalog;
}

export async function openHub(services: Omit<Hub, 'calls' | 'catalog'>): Promise<Hub> {
  const context = { ...services, calls: new Calls(services.clock) };
  return { ...context, catalog: await Catalog.open(context) };
}
