import * as assert from 'uvu/assert';
import { Message } from '../../src/base/message.ts';
import { range } from '../support/board.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';

const MB = 2 ** 20;

async function withStreams(count) {
  const world = simulatedStorage({ quotaBytes: 2 ** 32 });
  const open = (i) => world.storage.openStream(`streams/${i}`, 'streams', { whenFull: 'refuse' });
  const streams = await world.finish(Promise.all(range(0, count).map(open)));
  /** Appends messages of 32 KB, each of which repeats `text`. */
  const fill = (stream, bytes, text = 'x') => {
    const message = Message.of('t', Buffer.alloc(32 * 1024, text));
    message.stamp(world.clock);
    for (let left = bytes; left > 0; left -= message.end) stream.append(message);
  };
  return { ...world, streams, fill };
}

test('what idle streams keep in memory is bounded for all of them together', async () => {
  const { streams, fill, synced } = await withStreams(128);
  for (const stream of streams) {
    fill(stream, 0.6 * MB);
    await synced();
  }
  const keptBytes = streams.reduce((sum, { log: { tail } }) => sum + tail.end - tail.start, 0);
  assert.ok(keptBytes <= 16 * MB, `${keptBytes / MB} MB`);
});

test('one of many idle streams does not keep a large last message in memory, and goes on after it', async () => {
  const { streams, fill, synced, finish, clock } = await withStreams(40);
  const [stream] = streams;
  const large = Message.of('t', Buffer.alloc(MB));
  large.stamp(clock);
  stream.append(large);
  await synced();
  assert.equal(stream.log.tail.blocks, []);
  fill(stream, 1);
  const sizes = [];
  await synced();
  await finish(stream.read(0).scan((message) => void sizes.push(message.payload().length)));
  assert.equal([sizes, stream.log.segments.length], [[MB, 32 * 1024], 1]);
});

test('a reader is not misled when its block of memory goes to another stream', async () => {
  const { streams, fill, synced, finish } = await withStreams(2);
  fill(streams[0], MB, 'a');
  const reader = streams[0].read(0);
  reader.next();
  await synced();
  fill(streams[1], MB, 'b');
  const texts = [];
  await finish(reader.scan((message) => void texts.push(message.payload().toString('latin1', 0, 1))));
  assert.is(texts.join(''), 'a'.repeat(31));
});

test('many small backlogs add up to congestion, which a prompt sync ends', async () => {
  const { streams, fill, storage, clock } = await withStreams(24);
  const { backpressure } = storage;
  for (const stream of streams.slice(0, 18)) fill(stream, MB);
  assert.not.ok(backpressure.isCongested());
  for (const stream of streams.slice(18)) fill(stream, MB);
  assert.ok(backpressure.isCongested());
  let isRelieved = false;
  backpressure.whenRelieved(() => (isRelieved = true));
  await clock.advance(200);
  assert.ok(isRelieved);
});

test.run();
