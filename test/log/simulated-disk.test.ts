import * as assert from 'uvu/assert';
import { SimulatedDisk } from '../support/disk.ts';
import { seeded } from '../support/random.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';

test('a power cut keeps what was synced, and loses, tears or keeps the rest', async () => {
  const outcomes = new Set();
  for (let seed = 0; seed < 50; seed++) {
    const disk = new SimulatedDisk(seeded(seed));
    const file = await disk.create('a/b');
    await file.write([Buffer.alloc(100, 1)], 0);
    await file.sync();
    await file.write([Buffer.alloc(4000, 2)], 100);
    const bytes = disk.powerCut().contents('a/b');
    assert.equal(bytes.subarray(0, 100), Buffer.alloc(100, 1));
    const rest = bytes.subarray(100);
    outcomes.add(rest.length === 0 ? 'lost' : rest.equals(Buffer.alloc(4000, 2)) ? 'kept' : 'torn');
  }
  assert.equal([...outcomes].sort(), ['kept', 'lost', 'torn']);
});

test('what a store has synced outlives a power cut', async () => {
  const before = simulatedStorage();
  (await before.finish(before.storage.openStore('table'))).set('key', 'value');
  assert.ok(await before.synced());
  const after = before.powerCut();
  assert.is((await after.finish(after.storage.openStore('table'))).get('key'), 'value');
});

test.run();
