import * as assert from 'uvu/assert';
import { range } from './board.ts';

export const jsonDevice = ({ path }) =>
  `[[device]]\nname = "boiler"\npath = "${path}"\nbaud = 115200\nformat = "json"\n`;
export const upstreamTo = (urls, more = '') => `[[upstream]]\nurl = ${JSON.stringify(urls)}\n${more}\n`;
export const isReading = ({ devices }) => devices[0].state === 'online';

/** Lines for a sensor to write: readings with `n` from `from` up to `to`. */
export function numberedLines(from, to, pad = '') {
  return range(from, to)
    .map((n) => (pad === '' ? `{"n":${n}}\n` : `{"n":${n},"pad":"${pad}"}\n`))
    .join('');
}

/** Checks that, less repeats, the readings are those from 0 up to `count` in order, and that a repeat keeps its `seq`. */
export function assertAllInOrder(readings, count) {
  const seqs = new Map();
  for (const { data, seq } of readings) {
    if (!seqs.has(data.n) && data.n !== seqs.size) assert.unreachable(`${data.n} came in place of ${seqs.size}`);
    if ((seqs.get(data.n) ?? seq) !== seq) assert.unreachable(`${data.n} changed its seq`);
    seqs.set(data.n, seq);
  }
  assert.is(seqs.size, count);
}
