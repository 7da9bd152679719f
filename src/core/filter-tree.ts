class Node<Item> {
  /** The filter that ends here, if one does. */
  filter = '';
  children: Map<string, Node<Item>> | undefined;
  items: Set<Item> | undefined;
}

export interface Match<Item> {
  readonly filter: string;
  readonly items: Iterable<Item>;
}

/** Items by topic filter. Finding those that match a topic costs its levels, not the number of filters. */
export class FilterTree<Item> {
  private readonly root = new Node<Item>();

  add(filter: string, item: Item): void {
    let node = this.root;
    for (const level of filter.split('/')) {
      const child = node.children?.get(level) ?? new Node();
      (node.children ??= new Map()).set(level, child);
      node = child;
    }
    node.filter = filter;
    (node.items ??= new Set()).add(item);
  }

  remove(filter: string, item: Item): void {
    prune(this.root, filter.split('/'), 0, item);
  }

  hasBranch(level: string): boolean {
    return this.root.children?.has(level) ?? false;
  }

  /** The filters that match the topic with these levels, each with its items. */
  matching(levels: readonly string[]): Match<Item>[] {
    const found: Match<Item>[] = [];
    collect(this.root, levels, 0, found);
    return found;
  }
}

/** Removes the item, and returns whether that left the node empty. */
function prune<Item>(node: Node<Item>, levels: string[], depth: number, item: Item): boolean {
  if (depth === levels.length) {
    node.items?.delete(item);
  } else {
    const child = node.children?.get(levels[depth]);
    if (child !== undefined && prune(child, levels, depth + 1, item)) node.children?.delete(levels[depth]);
  }
  return !node.items?.size && !node.children?.size;
}

function collect<Item>(
  node: Node<Item> | undefined,
  levels: readonly string[],
  depth: number,
  found: Match<Item>[],
): void {
  if (node === undefined) return;
  const wildcardsMatch = depth > 0 || levels[0][0] !== '$'; // [MQTT-4.7.2-1]
  if (wildcardsMatch) addMatch(node.children?.get('#'), found);
  if (depth === levels.length) return addMatch(node, found);
  collect(node.children?.get(levels[depth]), levels, depth + 1, found);
  if (wildcardsMatch) collect(node.children?.get('+'), levels, depth + 1, found);
}

function addMatch<Item>(node: Node<Item> | undefined, found: Match<Item>[]): void {
  if (node?.items !== undefined && node.items.size > 0) found.push({ filter: node.filter, items: node.items });
}
