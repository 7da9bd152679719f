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

test('a few more than the table holds leave it in use', () => assert.ok(shareKept(20_000) > 0.75));

test('a busy topic gets into a full table', () => {
  const table = new TopicTable();
  const find = (name) => table.find(Buffer.from(name), 0, name.length);
  for (let i = 0; i < 50_000; i++) find(`old/${i}`);
  for (let i = 0; i < 32; i++) find('new');
  assert.is(find('new'), find('new'));
});

test('a replacement character is valid in a topic, and a byte that would become one is not', () => {
  const find = (bytes) => new TopicTable().find(bytes, 0, bytes.length);
  assert.is(find(Buffer.from('a\ufffd')).name, 'a\ufffd');
  assert.is(find(Buffer.from([0x61, 0xff])), 'is not valid UTF-8');
});

test('more than the table holds are still each found, and it does not grow', () => assert.ok(shareKept(50_000) < 0.33));

test.run();
