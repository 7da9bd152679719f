// Needs: mmdebstrap systemd-container gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
// The installer and the unit, under Debian 12's systemd in a container.
import { appendFileSync, existsSync, mkdirSync, readFileSync, renameSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { boot, CLOUD_URL, flash, plugSensorInto, put, startCloudFor } from '../support/container.ts';
import { freshRoot } from '../support/debian.ts';
import {
  assertFailed,
  CONFIG,
  DEVICE,
  DROP_IN,
  installedBoard,
  isWorking,
  UPSTREAM,
  upTo,
} from '../support/installed-board.ts';
import { buildRelease, layOutRelease, succeed, unpackRelease } from '../support/release.ts';
import { tempFolder, test } from '../support/suite.ts';

test('from the archive on a fresh system: readings reach the cloud, and uninstall leaves only data and config', async () => {
  const card = await flash(await freshRoot());
  mkdirSync(`${card}/root/release`);
  await unpackRelease(await buildRelease(), `${card}/root/release`);
  const board = await boot(card);
  const [sensor, cloud] = [await plugSensorInto(board), await startCloudFor(board)];
  await cloud.linkUp();
  await board.sh('systemd-run --quiet socat TCP-LISTEN:1883,fork EXEC:true');
  const traces = async () =>
    (await board.sh('find / -xdev -iname "*ferrule*" -prune ! -path "/root/*" | sort')).split('\n');

  assert.match(await board.sh('/root/release/install.sh --dry-run'), /Would add the user.*Would install Node/s);
  assert.equal([await traces(), existsSync(`${card}/usr/bin/node`)], [[''], false]);

  await board.sh('/usr/sbin/useradd --shell /bin/sh ferrule');
  assertFailed(await board.run('/root/release/install.sh'), /is one that can log in/);
  await board.sh('/root/release/install.sh --uninstall && /usr/sbin/userdel ferrule');

  const printed = await board.sh(`/root/release/install.sh --upstream ${CLOUD_URL}`);
  assert.match(printed, /Another program has port 1883, so the config uses 1884.*is running.*sudo ferrule status/s);
  assert.match(await board.sh('node --version'), /^v18\.20/);
  assert.is(await board.sh('systemctl is-enabled ferrule'), 'enabled');
  appendFileSync(card + CONFIG, DEVICE);
  await board.sh('systemctl reload ferrule');
  const { pid, ring, warnings } = await board.statusWhere(isWorking);
  assert.equal([ring, warnings, await board.sh(`stat -c %U /proc/${pid}`)], ['native', [], 'ferrule']);
  assert.equal(await cloud.readingsUpTo(sensor.send(100)), upTo(100));
  assert.match(await board.sh('ferrule status'), 'boiler');
  assert.match(await board.sh('systemd-run -qP --uid=ferrule ferrule precompile'), 'is up to date');
  assert.is(await board.sh('stat -c "%U %a" /opt/ferrule/current/ferrule.cjs.cache'), 'root 644');

  const exposure = Number(/exposure level.*: ([\d.]+)/.exec(await board.sh('systemd-analyze security ferrule'))[1]);
  assert.ok(exposure <= 2.5, `the exposure is ${exposure}`);
  assert.is(await board.sh('systemd-analyze verify --recursive-errors=no ferrule.service 2>&1'), '');
  assert.not.match(await board.property('After'), /network|time-sync/);

  const config = readFileSync(card + CONFIG, 'utf8');
  await board.sh('/root/release/install.sh --upstream mqtt://127.0.0.1:1');
  assert.equal([await board.property('MainPID'), readFileSync(card + CONFIG, 'utf8')], [`${pid}`, config]);

  await cloud.linkDown();
  sensor.send(100);
  await board.statusWhere(({ devices }) => devices[0].received === 200);
  await board.sh('/opt/ferrule/current/install.sh --uninstall');
  assert.equal(await traces(), ['/etc/ferrule', '/var/lib/ferrule']);
  assert.is((await board.run('cat /etc/passwd /etc/group | grep ferrule')).stdout, '');
  assert.is(await board.sh('find /etc /var/lib -nouser -o -nogroup'), '');
  assert.equal([await board.property('LoadState'), await board.property('MainPID')], ['not-found', '0']);

  await cloud.linkUp();
  await board.sh('/root/release/install.sh');
  assert.equal(await cloud.readingsUpTo(200), upTo(200));
});

test('the watchdog restarts a frozen process, with the helper and without, and systemd never gives up', async () => {
  const quick = '[Service]\nWatchdogSec=8\nRestartSec=0\n';
  const { card, board, sensor, cloud } = await installedBoard(DEVICE + UPSTREAM, { files: { [DROP_IN]: quick } });
  for (const ring of ['native', 'typescript']) {
    const { pid } = await board.statusWhere((status) => isWorking(status) && status.ring === ring);
    const beats = new Set();
    await board.until('two beats', async () => beats.add(await board.property('WatchdogTimestampMonotonic')).size > 2);
    assert.is(await board.property('MainPID'), `${pid}`);

    put(card, DROP_IN, `${quick}Environment=FERRULE_NATIVE=0\n`);
    await board.sh(`systemctl daemon-reload && kill -STOP ${pid}`);
    await board.until('a restart', async () => !['0', `${pid}`].includes(await board.property('MainPID')));
    await board.statusWhere(isWorking);
    await cloud.readingsUpTo(sensor.send(1));
  }
  assert.is((await board.log()).match(/Failed with result 'watchdog'/g).length, 2);

  // By default systemd gives up after five starts in ten seconds.
  put(card, DROP_IN, `${quick}ExecStartPre=/bin/test ! -e /etc/ferrule/broken\n`);
  await board.sh('touch /etc/ferrule/broken && systemctl daemon-reload && systemctl kill --signal=KILL ferrule');
  await board.until('20 restarts', async () => Number(await board.property('NRestarts')) > 20);
  await board.sh('rm /etc/ferrule/broken');
  await board.statusWhere(isWorking);
});

test('the sandbox admits serial ports whose drivers are not loaded, the data folder and the clock, and little else', async () => {
  const { card, board } = await installedBoard(DEVICE + UPSTREAM);
  // Nothing is behind these numbers, so one that is admitted gives ENXIO or ENODEV.
  const majors = { ttyUSB: 188, ttyACM: 166, ttyS: 4, other: 61 };
  for (const [name, major] of Object.entries(majors)) await board.sh(`mknod -m 666 /dev/${name}250 c ${major} 250`);
  await board.sh('mkdir -m 777 /srv/open /home/open');
  const paths = [
    ...Object.keys(majors).map((name) => `/dev/${name}250`),
    '/var/lib/ferrule/x',
    '/srv/open/x',
    '/home/open/x',
  ];
  const probe = `
    const outcome = (path) => { try { return fs.openSync(path, 'w') && 'open' } catch ({ code }) { return code } };
    const helper = require(process.env.HELPER);
    console.log('probe:', ${JSON.stringify(paths)}.map(outcome).join(), helper.clockErrorUs() >= 0, 'lo' in os.networkInterfaces());`;
  put(card, '/etc/probe.js', `const fs = require('fs'), os = require('os');${probe}`);
  const helper = await board.sh('find /var/lib/ferrule/addons/ring-* -type f');
  put(card, DROP_IN, `[Service]\nEnvironment=HELPER=${helper}\nExecStartPre=/usr/bin/node /etc/probe.js\n`);
  await board.sh('systemctl daemon-reload && systemctl restart ferrule');
  const [, found] = await board.until('the probe', async () => /probe: (.*)/.exec(await board.log()));
  assert.is(found.replaceAll('ENODEV', 'ENXIO'), 'ENXIO,ENXIO,ENXIO,EPERM,open,EROFS,EACCES true true');
});

test('a reload loses no reading, a bad file fails it, and a password comes from a systemd credential', async () => {
  const config = `${DEVICE}${UPSTREAM}username = "shed"\npassword_file = "$CREDENTIALS_DIRECTORY/cloud"\n`;
  const files = { '/root/secret': 'hunter2\n', [DROP_IN]: '[Service]\nLoadCredential=cloud:/root/secret\n' };
  const { card, board, sensor, cloud } = await installedBoard(config, { files, login: ['shed', 'hunter2'] });
  const pid = await board.property('MainPID');

  const sending = setInterval(() => sensor.send(1), 2);
  try {
    // The first leaves the link alone, and the second makes it anew.
    for (const change of ['[storage]\nhistory = "1d"\n', 'keep_alive = "30s"\n']) {
      put(card, CONFIG, config + change);
      await board.sh('systemctl reload ferrule');
    }
    put(card, CONFIG, `${config}bund = 1\n`);
    assert.is.not((await board.run('systemctl reload ferrule')).code, 0);
    await board.until('the reason', async () => /bund is not a known key/.test(await board.log()));
  } finally {
    clearInterval(sending);
  }
  const count = sensor.send(1);
  assert.equal([...new Set(await cloud.readingsUpTo(count))], upTo(count));
  assert.equal([await board.property('MainPID'), await board.property('ActiveState')], [pid, 'active']);
  assert.is((await board.log()).match(/reloaded the config/g).length, 2);
  assert.not.match(await board.log(), 'hunter2');
});

test('a card from --root finishes at its first boot, once apt works, and then runs on a read-only root', async () => {
  const [card, disk] = [await flash(await freshRoot()), tempFolder()];
  const installer = await layOutRelease(tempFolder());
  await succeed(installer, ['--root', card, '--upstream', CLOUD_URL, '--data-dir', '/mnt/usb disk']);
  appendFileSync(card + CONFIG, DEVICE);
  put(card, '/etc/systemd/system/ferrule-first-boot.service.d/quick.conf', '[Service]\nRestartSec=1\n');
  renameSync(`${card}/srv/packages`, `${card}/srv/unreachable`);
  const withDisk = `--bind=${disk}:/mnt/usb disk`;

  const first = await boot(card, [withDisk]);
  await first.until('apt to fail', async () => /apt could not install/.test(await first.log()));
  renameSync(`${card}/srv/unreachable`, `${card}/srv/packages`);
  await first.until('the install', async () => /Ferrule \S+-\w+ is running/.test(await first.log()));
  assert.not.ok(existsSync(`${card}/etc/systemd/system/ferrule-first-boot.service`));
  await first.kill();

  const board = await boot(card, [withDisk, '--read-only']);
  const [sensor, cloud] = [await plugSensorInto(board), await startCloudFor(board)];
  await cloud.linkUp();
  assert.is((await board.statusWhere(isWorking, disk)).storage.path, '/mnt/usb disk');
  assert.equal(await cloud.readingsUpTo(sensor.send(100)), upTo(100));
  await board.until('the readings on the disk', async () => (await board.run(`grep -rF '{"n":99}' /mnt`)).code === 0);
  assert.is.not((await board.run('touch /var/lib/anything')).code, 0);
});

test.run();
