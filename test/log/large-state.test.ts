import * as assert from 'uvu/assert';
import { Message } from '../../src/base/message.ts';
import { range } from '../support/board.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';

const STATE_BYTES = 2 ** 20;
const COUNT = 60;
const open = (world) => world.finish(world.storage.openStream('journal', 'journal', { whenFull: 'drop-oldest' }));

/** Numbered messages over several segments, with a large state record after every fifth and at each segment's head. */
async function stored() {
  const world = simulatedStorage();
  const stream = await open(world);
  const channel = stream.openChannel('reader', { filters: ['#'] });
  channel.settings = Buffer.alloc(STATE_BYTES, 'x');
  for (const n of range(0, COUNT)) {
    const message = Message.of('t', `${n}`);
    message.stamp(world.clock);
    stream.append(message);
    if (n % 5 < 4) continue;
    stream.onMoved(channel);
    stream.saveChannels();
    await world.synced();
  }
  return { world, stream };
}

async function numbersIn({ world, stream }) {
  const numbers = [];
  await world.finish(stream.read(0).scan((message) => void numbers.push(Number(message.payload()))));
  return numbers;
}

/** The first segment's bytes, and where each of its records starts. */
function firstSegment({ disk }) {
  const bytes = disk.contents(disk.paths('journal')[0]);
  const starts = [];
  for (let at = 0; at < bytes.length; at += bytes.readUInt32LE(at + 4)) starts.push(at);
  return { bytes, starts, large: starts.find((at) => bytes.readUInt32LE(at + 4) > STATE_BYTES) };
}

test('a reader of messages passes large state records without a window for them', async () => {
  const log = await stored();
  const { disk } = log.world;
  const openFile = disk.open.bind(disk);
  let longestRead = 0;
  disk.open = async (path) => {
    const file = await openFile(path);
    return { ...file, read: (into, at) => ((longestRead = Math.max(longestRead, into.length)), file.read(into, at)) };
  };
  assert.ok(log.stream.log.segments.length > 2);
  assert.equal([await numbersIn(log), longestRead], [range(0, COUNT), 256 * 1024]);
});

test('a large state record whose length is damaged costs no message, wherever that length leads', async () => {
  const log = await stored();
  const { bytes, starts, large } = firstSegment(log.world);
  const [next, afterNext, ...later] = starts.filter((at) => at > large);
  for (const end of [next - 1, next + 1, afterNext, later.at(-1), bytes.length]) {
    bytes.writeUInt32LE(end - large, large + 4);
    assert.equal(await numbersIn(log), range(0, COUNT), `a length that ends at ${end}`);
  }
  assert.ok(log.world.storage.context.totals.damagedBytes > STATE_BYTES);
});

test('recovery still reads a large state record', async () => {
  const stream = await open((await stored()).world.powerCut());
  assert.is(stream.channels.get('reader').settings.length, STATE_BYTES);
});

test.run();
