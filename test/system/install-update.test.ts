// Needs: mmdebstrap systemd-container
// Updates and rollbacks, under Debian 12's systemd in a container.
import * as assert from 'uvu/assert';
import { boot } from '../support/container.ts';
import { assertFailed, DEVICE, installedBoard, isReading, UPSTREAM, upTo } from '../support/installed-board.ts';
import { asVersion, layOutRelease } from '../support/release.ts';
import { test } from '../support/suite.ts';

test('a broken update rolls back with the backlog whole; a good one stays, and --rollback undoes it', async () => {
  const { card, board, sensor, cloud } = await installedBoard(DEVICE + UPSTREAM);
  const update = async (version, command, fault, options = '') => {
    const edit = asVersion(version, `if (process.argv[2] === '${command}') ${fault}`);
    await layOutRelease(`${card}/root/${version}`, edit);
    return board.run(`/root/${version}/install.sh ${options}`);
  };
  const releases = async () => (await board.sh('ls /opt/ferrule/releases')).replace(/-\w+/g, '').split('\n');
  let sent = 0;
  const addToBacklog = async (version) => {
    const before = await board.statusWhere(isReading);
    assert.is(before.version, version);
    sent = sensor.send(1000);
    await board.statusWhere(({ devices }) => devices[0].received === before.devices[0].received + 1000);
    return before.pid;
  };

  const neverConnect = `{
    const { prototype } = require('net').Socket, { connect } = prototype;
    prototype.connect = function (...args) { return args.flat()[0].port ? this : connect.apply(this, args) };
  }`;
  const noNetwork = await update('1.0.1', 'run', neverConnect, '--wait 15');
  assertFailed(noNetwork, /worked before does not now: upstream cloud.*went back to 1\.0\.0/s);

  await cloud.linkDown();
  const pid = await addToBacklog('1.0.0');
  const refusal = await update('1.0.2', 'check', `process.exit((console.error('baud is no longer known'), 2))`);
  assertFailed(refusal, /baud is no longer known.*left as it was/s);
  assert.is(await board.property('MainPID'), `${pid}`);

  const crash = await update('1.0.3', 'run', `throw new Error('a slip')`);
  assertFailed(crash, /Error: a slip.*it did not start.*went back to 1\.0\.0/s);
  await addToBacklog('1.0.0');
  const dieOnceReady = `setInterval(() => require('fs').existsSync('/var/lib/ferrule/control.sock') && setTimeout(process.exit, 3000, 1), 100)`;
  const lateCrash = await update('1.0.4', 'run', dieOnceReady);
  assertFailed(lateCrash, /it started, and then stopped.*went back to 1\.0\.0/s);
  assert.equal(await releases(), ['1.0.0']);
  await addToBacklog('1.0.0');

  // The connection that this one is run over drops during its trial.
  await layOutRelease(`${card}/root/1.1.0`, asVersion('1.1.0'));
  const good = board.start('echo $$ >/run/installer.pid; exec /root/1.1.0/install.sh');
  await board.statusWhere(({ version }) => version === '1.1.0');
  for (const stream of [good.child.stdout, good.child.stderr]) stream.destroy();
  await board.sh('kill -HUP $(cat /run/installer.pid)');
  assert.is(await good.ended, 0);
  assert.is(await board.property('FragmentPath'), '/etc/systemd/system/ferrule.service');
  assert.equal([await board.sh('ferrule --version'), await releases()], ['ferrule 1.1.0', ['1.0.0', '1.1.0']]);
  await addToBacklog('1.1.0');
  await board.sh('/opt/ferrule/current/install.sh --rollback');
  await addToBacklog('1.0.0');

  await cloud.linkUp();
  assert.equal(await cloud.readingsUpTo(sent), upTo(5000));
});

test('an update that is cut short, by Ctrl-C or with the whole system, leaves the old release running', async () => {
  const { card, board } = await installedBoard(DEVICE + UPSTREAM);
  const neverHealthy = `if (process.argv[2] === 'run') delete process.env.WATCHDOG_USEC`;
  await layOutRelease(`${card}/root/2.0.0`, asVersion('2.0.0', neverHealthy));
  const startUpdate = async () => {
    const installer = board.start('echo $$ >/run/installer.pid; exec /root/2.0.0/install.sh');
    await board.statusWhere(({ version }) => version === '2.0.0');
    return installer;
  };

  const installer = await startUpdate();
  assert.match((await board.run('/root/1.0.0/install.sh')).stderr, 'another install.sh is at work');
  await board.sh('kill -INT $(cat /run/installer.pid)');
  assert.is(await installer.ended, 1);
  assert.is((await board.statusWhere()).version, '1.0.0');

  await startUpdate();
  await board.kill();
  assert.is((await (await boot(card)).statusWhere()).version, '1.0.0');
});

test.run();
