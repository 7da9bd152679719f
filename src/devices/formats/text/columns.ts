/** Lines such as `7,56,45`, and the header that may name their columns. */
import { MAX_FIELDS } from '../../units.ts';
import { freeName, readNumber, readScalar } from './values.ts';

export interface Row {
  /** A space stands for any run of them. */
  separator: string;
  cells: string[];
}

const MAX_CELL_LENGTH = 512;
const NAME = /^[\p{L}_%\u00b0][^=:!?{}"]{0,47}$/u;
/** Words parted by spaces are a header only if one of them is like these: `Motion detected` is not. */
const COLUMN_WORD = /^(.|rh|ms|millis|time(stamp)?|temp(erature)?|hum(idity)?|press(ure)?|volt(s|age)|value)$|[_([]/i;

function findSeparator(line: string, decimal: string | undefined): string {
  const bare = line.replace(/"[^"]*"/g, '""').trim();
  const plain = [';', '\t', '|'].find((separator) => bare.includes(separator));
  if (plain !== undefined) return plain;
  if (!bare.includes(',')) return line.includes('\t') ? '\t' : ' ';
  if (decimal === ',') return /\d,\d/.test(bare) ? (bare.includes(', ') ? ', ' : ' ') : ',';
  const words = bare.split(/ +/);
  const isSpaced = decimal === undefined && words.length > 1 && words.every((word) => readNumber(word) !== undefined);
  return isSpaced ? ' ' : ',';
}

/** Undefined for a line too large to be a row. */
export function splitRow(line: string, decimal: string | undefined): Row | undefined {
  const separator = findSeparator(line, decimal);
  const pieces = separator === ' ' ? line.trim().split(/ +/) : line.split(separator);
  const cells: string[] = [];
  let isQuoteOpen = false;
  for (const piece of pieces) {
    const cell: string = isQuoteOpen ? `${cells.pop()}${separator}${piece}` : piece;
    if (cell.length > MAX_CELL_LENGTH) return undefined;
    isQuoteOpen = /^\s*"/.test(cell) && cell.split('"').length % 2 === 0;
    cells.push(cell);
  }
  const unquote = (cell: string): string => /^"(.*)"$/.exec(cell)?.[1].replaceAll('""', '"').trim() ?? cell;
  return { separator: separator[0], cells: cells.map((cell) => unquote(cell.trim())) };
}

/** Sketches often print a separator after the last cell too. */
export function withoutEmptyEnd(cells: string[], keep: number): string[] {
  let { length } = cells;
  while (length > keep && cells[length - 1] === '') length--;
  return cells.slice(0, length);
}

/** Whether these are values, rather than a sentence that has a number and a comma in it. */
export function isData({ separator, cells }: Row): boolean {
  const words = cells.filter((cell) => cell !== '' && readNumber(cell) === undefined);
  if (!cells.some((cell) => readNumber(cell) !== undefined)) return false;
  return separator === ' ' ? words.length === 0 : !words.some((word) => /\p{L} +\S|^[$!]/u.test(word));
}

/** The names, if the row could be a header. */
export function readHeader({ separator, cells }: Row, isExpected: boolean): string[] | undefined {
  const given = withoutEmptyEnd(cells, 0).map((cell, i) => (i === 0 ? cell.replace(/^# */, '') : cell));
  const isName = (cell: string): boolean => NAME.test(cell) && !cell.endsWith('.') && readScalar(cell) === cell;
  if (given.length < 2 || given.length > MAX_FIELDS || !given.every(isName)) return undefined;
  if (separator === ' ' && !isExpected && !given.some((cell) => COLUMN_WORD.test(cell))) return undefined;
  const names: string[] = [];
  for (const cell of given) names.push(freeName(cell, (name) => names.includes(name)));
  return names;
}
