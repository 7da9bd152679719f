import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { webClient } from '../support/dashboard.ts';
import { FERRULE, listener, startGateway } from '../support/gateway.ts';
import { run } from '../support/process.ts';
import { tempFolder, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

/** A command that runs its arguments with a small tmpfs on `folder`, which nothing else sees. */
function withTmpfs(folder, options) {
  mkdirSync(folder);
  return ['unshare', '-m', 'sh', '-c', `mount -t tmpfs -o ${options} none "$0" && exec "$@"`, folder];
}

test('a full disk fails the health check and a publish, doctor names it, and both recover', async () => {
  const folder = tempFolder();
  const gateway = await startGateway(listener('http'), { folder, wrapper: withTmpfs(join(folder, 'data'), 'size=8m') });
  const web = webClient(gateway.port('http'));
  const publish = async () =>
    (await web.post('/api/publish', { topic: 'dev/a/up', payload: 'x'.repeat(20_000) })).status;
  const doctor = () =>
    run('nsenter', ['-m', '-t', `${gateway.pid}`, process.execPath, FERRULE, 'doctor', '-c', gateway.configFile]);
  assert.match((await doctor()).stdout, /^WARNING disk: .* is in RAM/m);

  const filler = `/proc/${gateway.pid}/root${gateway.data}/filler`;
  assert.throws(() => writeFileSync(filler, Buffer.alloc(8 * 2 ** 20)), /ENOSPC/);
  assert.is(await publish(), 507);
  assert.is((await web.get('/healthz')).status, 503);
  assert.match((await web.get('/metrics')).text, '\nferrule_storage_failing 1\n');
  assert.match((await doctor()).stdout, /^FAULT +disk: it is full.*\n +Fix: Delete other files/m);

  rmSync(filler);
  await waitFor('the disk to take a message', async () => (await publish()) === 200);
  assert.is((await web.get('/healthz')).status, 200);
});

test('doctor names a read-only disk', async () => {
  const data = join(tempFolder(), 'data');
  const [program, ...args] = withTmpfs(data, 'ro');
  const { code, stdout } = await run(program, [
    ...args,
    process.execPath,
    FERRULE,
    'doctor',
    '-c',
    '/dev/null',
    '--data',
    data,
    '--json',
  ]);
  assert.is(code, 1);
  assert.match(JSON.parse(stdout).find(({ subject }) => subject === 'disk').text, 'read-only file system');
});

test('doctor names a host that cannot be looked up, on a board with no network', async () => {
  const file = join(tempFolder(), 'ferrule.toml');
  writeFileSync(file, 'data_dir = "data"\ndiscover = false\n[[upstream]]\nurl = "mqtts://broker.invalid"\n');
  const { stdout } = await run('unshare', ['-n', process.execPath, FERRULE, 'doctor', '-c', file]);
  assert.match(stdout, /^FAULT +upstream cloud: DNS: .*\n +Fix: \S/m);
});

test.run();
