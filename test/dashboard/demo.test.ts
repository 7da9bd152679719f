import { readdirSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { startDemo } from '../support/dashboard.ts';
import { run } from '../support/process.ts';
import { test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

for (const native of ['1', '0']) {
  test(`the demo's readings reach its cloud, and its hints work as printed (FERRULE_NATIVE=${native})`, async () => {
    const demo = await startDemo('', { FERRULE_NATIVE: native });
    const hint = (label, more = '') =>
      run('sh', ['-c', `${new RegExp(`${label}: +(.*)`).exec(demo.stdout)[1]} ${more}`]);
    await demo.printed(/cloud: ferrule\/demo\/dev\/boiler\/up \{"ts":\d+,"seq":\d+.*"flow":/);
    await demo.printed(/cloud: ferrule\/demo\/dev\/greenhouse\/up .*"Humidity":\d/);

    const { devices, upstreams, ring } = (await demo.web.get('/api/status')).json;
    assert.is(ring, native === '1' ? 'native' : 'typescript');
    assert.equal(
      devices.map(({ path }) => path.replace(/\d+$/, '')),
      ['/dev/pts/', '/dev/pts/'],
    );
    assert.is(upstreams[0].state, 'connected');

    const [cloud, local, own, state, command] = await Promise.all([
      hint('Subscribe in the cloud', '-R -C 1'),
      hint('Subscribe on the gateway', '-C 1'),
      hint('Or with no MQTT client', '--count 1'),
      hint('See the state'),
      hint('Send a command'),
    ]);
    assert.match(cloud.stdout, /^ferrule\/demo\//);
    for (const { stdout } of [local, own]) assert.match(stdout, /^dev\//);
    assert.match(state.stdout, 'greenhouse: online');
    assert.is(command.code, 0);
    await waitFor('the boiler to obey', async () =>
      (await demo.web.get('/api/history')).text.includes('done: target 70'),
    );

    assert.is(await demo.stop('SIGINT'), 0);
    assert.equal(readdirSync(demo.folder), ['demo.toml'], 'it leaves nothing behind');
  });
}

test.run();
