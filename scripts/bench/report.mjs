// Taking turns, medians, and tables in Markdown.

export function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const figure = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

/** What several runs of one contestant gave. A run that lost a message, or failed, spoils them all. */
class Samples {
  runs = [];
  failure;

  median(key) {
    return this.failure ? NaN : median(this.runs.map((run) => run[key]));
  }

  /** The median, and half the range as a share of it. */
  show(key) {
    if (this.failure) return 'failed';
    const values = this.runs.map((run) => run[key]);
    const spread = (Math.max(...values) - Math.min(...values)) / 2 / median(values);
    return `${figure(median(values))} ±${Math.round(100 * spread)}%`;
  }
}

/** Measures each contestant `runs` times. They take turns, so that a noisy minute falls on them all. */
export async function compare(title, contestants, runs, measure) {
  const results = Object.fromEntries(Object.keys(contestants).map((name) => [name, new Samples()]));
  for (let turn = 1; turn <= runs; turn++) {
    for (const [name, contestant] of Object.entries(contestants)) {
      try {
        results[name].runs.push(await measure(contestant));
        console.error(`${title}, ${name}, run ${turn}: ${JSON.stringify(results[name].runs.at(-1))}`);
      } catch (error) {
        results[name].failure = error;
        console.error(`${title}, ${name}, run ${turn} FAILED: ${error.message}`);
        process.exitCode = 1;
      }
    }
  }
  return results;
}

export function printTable(title, head, rows) {
  const lines = [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  console.log(`\n### ${title}\n\n${lines.join('\n')}`);
}

/** A table with a column for each contestant. A row is `[label, results, key]`. */
export function printComparison(title, rows) {
  const cells = ([label, results, key]) => [label, ...Object.values(results).map((samples) => samples.show(key))];
  printTable(title, ['', ...Object.keys(rows[0][1])], rows.map(cells));
}

/** Each target is `[what, measured, '≥' or '≤', goal]`. One whose peer did not run is left out. */
export function printTargets(title, targets) {
  const rows = targets
    .filter(([, measured]) => Number.isFinite(measured) && measured !== 0)
    .map(([what, measured, relation, goal]) => {
      const isMet = relation === '≥' ? measured >= goal : measured <= goal;
      return [what, figure(measured), `${relation} ${figure(goal)}`, isMet ? 'met' : '**missed**'];
    });
  if (rows.length > 0) printTable(title, ['', 'Measured', 'Goal', ''], rows);
}
