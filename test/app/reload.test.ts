import * as assert from 'uvu/assert';
import { RunningSet } from '../../src/app/feature.ts';
import { range, unique } from '../support/board.ts';
import { Cloud, WITHHOLD } from '../support/cloud.ts';
import { simulatedGateway, TAKEN_PORT } from '../support/simulated-gateway.ts';
import { test } from '../support/suite.ts';

const upstream = (name, more = {}) => ({ name, url: `mqtt://${name}`, out: ['dev/+/up/#', 'site/#'], ...more });
const numbersAt = (cloud) => unique(cloud.numbers('site/'));

async function publishAll(client, numbers) {
  for (const n of numbers) client.publish('site/door', JSON.stringify({ data: { n } }), { qos: 1 });
  for (const _ of numbers) assert.is((await client.next()).reasonCode, 0);
}

test('what is published while a reload waits for a stalled upstream reaches both', async () => {
  const clouds = { healthy: new Cloud(), stalled: new Cloud({ onPublish: () => WITHHOLD }) };
  const board = await simulatedGateway({ upstream: [upstream('healthy'), upstream('stalled')] }, { clouds });
  const client = await board.connect('c');
  await publishAll(client, [0]);
  await board.clock.advance(1000);
  for (const n of range(1, 25)) {
    board.clock.after(n * 100, () => client.publish('site/door', JSON.stringify({ data: { n } }), { qos: 1 }));
  }
  await board.reload({ upstream: ['healthy', 'stalled'].map((name) => upstream(name, { keep_alive: '50s' })) });
  assert.is((await client.take()).length, 24);
  clouds.stalled.onPublish = () => {};
  await board.drained();
  assert.equal([numbersAt(clouds.healthy), numbersAt(clouds.stalled)], [range(0, 25), range(0, 25)]);
});

test('the status lists an upstream, with its backlog, all through the reload that restarts it', async () => {
  const clouds = { stalled: new Cloud({ onPublish: () => WITHHOLD }) };
  const board = await simulatedGateway({ upstream: [upstream('stalled')] }, { clouds });
  await publishAll(await board.connect('c'), [0]);
  await board.clock.advance(1000);
  const seen = [];
  const look = () => seen.push(board.status().upstreams.map(({ name, pending }) => [name, pending]));
  board.clock.after(500, look);
  await board.reload({ upstream: [upstream('stalled', { keep_alive: '50s' })] });
  look();
  assert.equal(seen, [[['stalled', 1]], [['stalled', 1]]]);
});

test('what fails to restart leaves the status', async () => {
  const start = async ({ name, isBroken }) => {
    if (isBroken) throw new Error('cannot start');
    return { status: () => name, stop() {} };
  };
  const set = new RunningSet(({ name }) => name, start);
  await set.apply([{ name: 'a' }]);
  assert.instance(await set.apply([{ name: 'a', isBroken: true }]).catch((error) => error), Error);
  assert.equal(set.statuses(), []);
});

test('an upstream that is left out of the config for a while, and across a restart, misses nothing', async () => {
  const clouds = { cloud: new Cloud() };
  let board = await simulatedGateway({ upstream: [upstream('cloud')] }, { clouds });
  await board.reload({});
  await publishAll(await board.connect('c'), range(0, 5));
  board = await board.restart();
  await publishAll(await board.connect('c'), range(5, 10));
  assert.match(board.status().warnings[0], 'no longer in the config, and 10 messages wait');
  await board.reload({ upstream: [upstream('cloud')] });
  await board.drained();
  assert.equal(numbersAt(clouds.cloud), range(0, 10));
});

test('a refused reload changes nothing: not the quota, the backlog, or a listener that was to move', async () => {
  const config = { upstream: [upstream('cloud')] };
  const board = await simulatedGateway(config, { isOffline: true });
  for (const n of range(0, 100)) await board.clock.advance(100).then(() => board.read({ n, pad: 'x'.repeat(100_000) }));
  const client = await board.connect('c');
  const listener = [{ bind: '0.0.0.0:1883', allow_anonymous: true }, { bind: `127.0.0.1:${TAKEN_PORT}` }];
  const refusal = await board.reload({ ...config, storage: { max_size: '1MB' }, listener }).catch((error) => error);
  assert.match(refusal.message, 'already in use');
  await board.clock.advance(5000);
  const { upstreams, listeners } = board.status();
  assert.equal(
    [upstreams[0].pending, listeners, client.isClosed],
    [100, [{ protocol: 'mqtt', bind: '127.0.0.1:1883' }], false],
  );

  await board.reload({ ...config, listener: listener[0] });
  assert.equal(board.status().listeners, [{ protocol: 'mqtt', bind: '0.0.0.0:1883' }]);
});

for (const restarts of [false, true]) {
  test(`a typing error in out is reported and counted, and undoing it${restarts ? ' after a restart' : ''} sends each message once`, async () => {
    const clouds = { cloud: new Cloud() };
    const config = (out) => ({ storage: { history: 0 }, upstream: [upstream('cloud', { out, announce: false })] });
    let board = await simulatedGateway(config(['dev/+/up/#', 'site/#']), { clouds, isOffline: true });
    for (const n of range(0, 30)) board.read({ n });
    await publishAll(await board.connect('c'), range(0, 5));
    await board.reload(config(['dve/+/up/#', 'site/#']));
    assert.match(
      board.logger.lines.join('\n'),
      'out no longer has dev/+/up/#, so 30 messages that waited are not sent',
    );
    board.link.failure = undefined;
    const [{ accepted, dropped }] = await board.drained();
    assert.equal([accepted, dropped], [35, { 'filter-changed': 30 }]);
    if (restarts) board = await board.restart({ isOffline: false });
    await board.clock.advance(2 * 3600_000);

    await board.reload(config(['dev/+/up/#', 'site/#']));
    const { upstreams, warnings } = await board.until((status) => status.upstreams[0].delivered === 35);
    assert.equal([upstreams[0].accepted, upstreams[0].dropped, warnings], [35, {}, []]);
    assert.equal([clouds.cloud.numbers(), clouds.cloud.numbers('site/')], [range(0, 30), range(0, 5)]);
  });
}

test('what comes while out is mistyped is sent once that is undone, even if nothing waited', async () => {
  const clouds = { cloud: new Cloud() };
  const board = await simulatedGateway({ upstream: [upstream('cloud')] }, { clouds });
  await board.reload({ upstream: [upstream('cloud', { out: 'sit/#' })] });
  await publishAll(await board.connect('c'), range(0, 3));
  await board.clock.advance(5000);
  await board.reload({ upstream: [upstream('cloud')] });
  await board.until(({ upstreams }) => upstreams[0].delivered === 3);
  assert.equal(clouds.cloud.numbers('site/'), range(0, 3));
});

test('a reading that comes while out is mistyped is synced as soon as one that is due, and the rest as late as ever', async () => {
  const clouds = { cloud: new Cloud() };
  const config = (out) => ({ upstream: [upstream('cloud', { out, announce: false })] });
  let board = await simulatedGateway(config('dev/boiler/up'), { clouds });
  await board.reload(config('dve/boiler/up'));
  async function syncsFor(n, device) {
    await board.clock.advance(60_000);
    const { syncs } = board.status().storage;
    board.read({ n }, device);
    await board.clock.advance(1100);
    return board.status().storage.syncs - syncs;
  }
  await syncsFor(0, 'other');
  assert.is(await syncsFor(1, 'other'), 0);
  assert.ok((await syncsFor(2, 'boiler')) > 0);
  board = await board.powerCut();
  await board.reload(config('dev/boiler/up'));
  await board.until(({ upstreams }) => upstreams[0].delivered === 1);
  assert.equal(clouds.cloud.numbers(), [2]);
});

test('undoing a typing error in out ends its warning, even if the quota has taken what it left out', async () => {
  const config = (out) => ({ storage: { max_size: '1MB' }, upstream: [upstream('cloud', { out, announce: false })] });
  const board = await simulatedGateway(config(['dev/+/up/#', 'site/#']), { isOffline: true });
  for (const n of range(0, 30)) board.read({ n });
  await board.reload(config(['dve/+/up/#', 'site/#']));
  const client = await board.connect('c');
  while (board.journal.firstOffset < 30) {
    client.publish('site/door', 'x'.repeat(20_000), { qos: 1 });
    await client.next();
  }
  await board.reload(config(['dev/+/up/#', 'site/#']));
  const { warnings, upstreams } = board.status();
  assert.not.match(warnings.join('\n'), 'no longer has');
  assert.is(upstreams[0].dropped['filter-changed'], 30);
});

test('what a narrower out leaves behind is given up after a day, or on request', async () => {
  for (const giveUp of [
    (board) => board.clock.advance(25 * 3600_000),
    (board) => board.command('upstream', { action: 'forget', name: 'cloud' }),
  ]) {
    const board = await simulatedGateway({ upstream: [upstream('cloud')] }, { isOffline: true });
    for (const n of range(0, 3)) board.read({ n });
    await board.reload({ upstream: [upstream('cloud', { out: 'site/#', announce: false, reconnect_max: '1h' })] });
    await giveUp(board);
    assert.match(board.logger.lines.join('\n'), 'gave up the 3 messages that out no longer matches');
    assert.equal([board.status().warnings, board.status().upstreams[0].dropped], [[], { 'filter-changed': 3 }]);
  }
});

test('under a service manager, a listener that cannot open is reported and tried again, and blocks no reload', async () => {
  const taken = new Set([1883]);
  assert.match((await simulatedGateway({}, { taken }).catch((error) => error)).message, 'already in use');
  const board = await simulatedGateway({}, { taken, isSupervised: true });
  await board.reload({ storage: { history: '1d' } });
  assert.match(board.status().problems[0], 'cannot listen for mqtt on 127.0.0.1:1883');
  taken.clear();
  await board.until(({ ok }) => ok);
  assert.is((await board.connect('c')).connack.reasonCode, 0);
});

for (const folder of ['journal', 'retained', 'sessions', 'streams', 'set-aside/cloud']) {
  test(`if ${folder} cannot be listed, readings still flow, and nothing that is in it is harmed`, async () => {
    const clouds = { cloud: new Cloud() };
    let board = await simulatedGateway({ upstream: [upstream('cloud')] }, { clouds, isOffline: true });
    board.read({ n: 0 });
    board = await board.restart({ isOffline: false }, ({ disk }) => disk.unlistable.push(folder));
    const files = board.disk.paths(folder).filter((path) => !path.includes('catalog'));
    board.read({ n: 1 });
    await board.drained();
    assert.ok(clouds.cloud.numbers().includes(1));
    if (folder !== 'streams') assert.match(board.status().problems[0], `${folder}: it cannot be listed`);
    board = await board.restart({ isOffline: false });
    await board.drained();
    assert.equal([unique(clouds.cloud.numbers()).sort(), board.status().ok], [[0, 1], true]);
    assert.equal(board.disk.paths(folder).slice(0, files.length), files);
  });
}

test('health goes at each connection and when ok changes, but not more than once a minute for a fault that flaps', async () => {
  const cloud = new Cloud();
  const board = await simulatedGateway({ upstream: [upstream('cloud')] }, { clouds: { cloud } });
  await board.connected();
  assert.equal(
    cloud.json('/health').map(({ ok, problems }) => [ok, problems]),
    [[true, []]],
  );
  for (const step of range(0, 30)) {
    board.disk.failure = step % 2 === 0 ? 'EIO' : undefined;
    await publishOnce(board);
    await board.clock.advance(10_000);
  }
  const reports = cloud.json('/health');
  assert.match(reports[1].problems[0], 'cannot write journal');
  assert.ok(!reports[1].ok && reports[2].ok && reports.length <= 6, `${reports.length} reports`);
  board.link.cut();
  await board.clock.advance(5000);
  assert.is(cloud.json('/health').length, reports.length + 1);
});

function publishOnce(board) {
  board.read({ n: 0 });
  return board.finish(new Promise((resolve) => board.storage.whenSynced(resolve)));
}

test.run();
