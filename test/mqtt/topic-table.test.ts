import * as assert from 'uvu/assert';
import { TopicTable } from '../../src/base/topic-table.ts';
import { test } from '../support/suite.ts';

/** The share of `count` topics, taken in turn, that the table still has on the third round. */
function shareKept(count) {
  const table = new TopicTable();
  const names = Array.from({ length: count }, (_, i) => Buffer.from(`site/${i}/temp`));
  const round = () => names.map((name) => table.find(name, 0, name.length));
  const [, second, third] = [round(), round(), round()];
  assert.equal(
    third.map(({ name }) => name),
    names.map(String),
  );
  return third.filter((topic, i) => topic === second[i]).length / count;
}

test('ten thousand topics that take turns are nearly all kept', () => assert.ok(shareKept(10_000) > 0.97));

test('more than the table holds are still each found, and it does not grow', () => assert.ok(shareKept(50_000) < 0.33));

test.run();
