import { NOT_A_NUMBER } from './values.ts';

/** A string in either quotes, even one that never ends, or a bare word. */
const TOKENS = /"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[+-]?[A-Za-z]+/g;
const PYTHON_WORDS: ReadonlyMap<string, string> = new Map([
  ['True', 'true'],
  ['False', 'false'],
  ['None', 'null'],
]);

/** Mends what `print` does to JSON: `nan` and `ovf` from Arduino, and a dict's spelling from MicroPython. */
export function mendJson(line: string): string {
  // A logger that prints one long array has a comma after each record.
  return line.replace(/(?<=\}),$/, '').replace(TOKENS, (token) => {
    if (!/^'.*'$/.test(token)) return NOT_A_NUMBER.test(token) ? 'null' : (PYTHON_WORDS.get(token) ?? token);
    return `"${token.slice(1, -1).replace(/\\.|"/g, (part) => (part === '"' ? '\\"' : part === "\\'" ? "'" : part))}"`;
  });
}
