import { chownSync, copyFileSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { carryReadings } from '../support/main-job.ts';
import { FERRULE } from '../support/gateway.ts';
import { run } from '../support/process.ts';
import { succeed } from '../support/release.ts';
import { tempFolder, test } from '../support/suite.ts';

const precompile = (file) => succeed(process.execPath, [file, 'precompile']);

async function precompiledCopy() {
  const file = join(tempFolder(), 'ferrule.cjs');
  copyFileSync(FERRULE, file);
  assert.is(await precompile(file), `Saved ${file}.cache\n`);
  return { file, cache: `${file}.cache` };
}

test('V8 takes the cache, and the gateway runs on it', async () => {
  const { file } = await precompiledCopy();
  assert.match(await precompile(file), 'is up to date');
  await carryReadings({ file });
});

test('the gateway itself never writes a cache', async () => {
  const { file, cache } = await precompiledCopy();
  rmSync(cache);
  await carryReadings({ file });
  assert.not.ok(existsSync(cache));
});

test("Node's modules for the network are loaded before a flag of V8 voids their own cache", async () => {
  const spy = join(tempFolder(), 'spy.cjs');
  const report = '() => (console.log(process.moduleLoadList.join()), process.exit())';
  writeFileSync(spy, `require('v8').setFlagsFromString = ${report};`);
  const loaded = (
    await succeed(process.execPath, ['--require', spy, FERRULE, 'run', '--data', tempFolder(), '-c', spy])
  ).split(',');
  for (const name of ['cluster', 'dns', 'net']) assert.ok(loaded.includes(`NativeModule ${name}`), name);
});

test('a damaged cache is ignored', async () => {
  const { file, cache } = await precompiledCopy();
  const damages = [(bytes) => bytes.subarray(0, 500_000), (bytes) => bytes.fill(0, 400_000, 404_096), () => ''];
  for (const damage of damages) {
    writeFileSync(cache, damage(readFileSync(cache)));
    assert.match(await precompile(file), 'Saved');
  }
});

test('the cache of another bundle of the same length is ignored', async () => {
  const { file } = await precompiledCopy();
  writeFileSync(file, readFileSync(file, 'utf8').replace('is up to date', 'is UP TO DATE'));
  assert.match(await precompile(file), 'Saved');
  assert.match(await precompile(file), 'is UP TO DATE');
});

(process.getuid() === 0 ? test : test.skip)("another user's cache is ignored", async () => {
  const { file, cache } = await precompiledCopy();
  chownSync(cache, 65534, 65534);
  assert.match(await precompile(file), 'Saved');
});

(process.getuid() === 0 ? test : test.skip)("root's cache serves another user's bundle", async () => {
  const { file } = await precompiledCopy();
  chownSync(file, 65534, 65534);
  assert.match(await precompile(file), 'is up to date');
});

test('the service can read the cache, whatever the umask', async () => {
  const { file, cache } = await precompiledCopy();
  rmSync(cache);
  await succeed('sh', ['-c', 'umask 077 && exec "$@"', 'sh', process.execPath, file, 'precompile']);
  assert.is(statSync(cache).mode & 0o777, 0o644);
});

test("a stack trace gives the bundle's own lines", async () => {
  const preload = join(tempFolder(), 'preload.cjs');
  writeFileSync(preload, 'console.log = () => { throw new Error("broken"); };');
  const { stderr } = await run(process.execPath, ['-r', preload, FERRULE, '--version']);
  const [, line, column] = /ferrule\.cjs:(\d+):(\d+)/.exec(stderr).map(Number);
  const lines = readFileSync(FERRULE, 'utf8').split('\n');
  assert.match(lines[line - 1].slice(column - 1), /^log\(/);
});

test.run();
