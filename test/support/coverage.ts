import { readdirSync, readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { join } from 'node:path';
import { FERRULE } from './gateway.ts';

/** The source files whose functions ran, by the newest report in a gateway's NODE_V8_COVERAGE folder. */
export function sourcesCovered(folder) {
  const map = new SourceMap(JSON.parse(readFileSync(`${FERRULE}.map`, 'utf8')));
  const bundle = readFileSync(FERRULE, 'utf8');
  // The loader runs the text in the first comment as a script of its own.
  const starts = [...bundle.matchAll(/^/gm)].map(({ index }) => index - bundle.indexOf('/*') - 2);
  const sourceAt = (offset) => {
    const line = starts.findLastIndex((start) => start <= offset);
    return map.findEntry(line, offset - starts[line]).originalSource?.replace('../', '') ?? [];
  };
  const { result } = JSON.parse(readFileSync(join(folder, readdirSync(folder).sort().at(-1)), 'utf8'));
  const { functions } = result.findLast(({ url }) => url.endsWith('ferrule.cjs'));
  return [...new Set(functions.flatMap(({ ranges: [whole] }) => (whole.count > 0 ? sourceAt(whole.startOffset) : [])))];
}
