import { matches } from '../base/topic.ts';

/** Deeper levels are not indexed, so that a topic of many levels cannot take many times its size. */
const MAX_DEPTH = 4;

class Branch {
  children: Map<string, Branch> | undefined;
  topics: Set<string> | undefined;
}

/** Topics by their first levels, so that a filter is compared only with those that it might match. */
export class TopicIndex {
  private readonly root = new Branch();

  add(topic: string): void {
    let branch = this.root;
    for (const level of pathOf(topic)) {
      const child = branch.children?.get(level) ?? new Branch();
      (branch.children ??= new Map()).set(level, child);
      branch = child;
    }
    (branch.topics ??= new Set()).add(topic);
  }

  delete(topic: string): void {
    prune(this.root, pathOf(topic), topic);
  }

  matching(filter: string): string[] {
    const found: string[] = [];
    collect(this.root, filter, filter.split('/'), found);
    return found;
  }
}

/** The last level is left out: it would make a branch for each topic. */
function pathOf(topic: string): string[] {
  return topic.split('/', MAX_DEPTH + 1).slice(0, -1);
}

function collect(branch: Branch, filter: string, levels: readonly string[], found: string[]): void {
  for (const topic of branch.topics ?? []) if (matches(filter, topic)) found.push(topic);
  if (levels.length === 0 || branch.children === undefined) return;
  const [level] = levels;
  for (const child of level === '#' || level === '+' ? branch.children.values() : [branch.children.get(level)]) {
    if (child !== undefined) collect(child, filter, level === '#' ? levels : levels.slice(1), found);
  }
}

/** Removes the topic, and returns whether that left the branch empty. */
function prune(branch: Branch, path: readonly string[], topic: string): boolean {
  const child = path.length === 0 ? undefined : branch.children?.get(path[0]);
  if (child === undefined) branch.topics?.delete(topic);
  else if (prune(child, path.slice(1), topic)) branch.children?.delete(path[0]);
  return !branch.topics?.size && !branch.children?.size;
}
