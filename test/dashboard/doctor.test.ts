import { chmodSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { authTable } from '../support/access.ts';
import { makeCertificates } from '../support/certificates.ts';
import { deviceTable, gatewayWithBoiler } from '../support/dashboard.ts';
import { FERRULE, ferrule, listener, startGateway } from '../support/gateway.ts';
import { startMosquitto } from '../support/mosquitto.ts';
import { freePort } from '../support/network.ts';
import { run, start } from '../support/process.ts';
import { plugIn } from '../support/serial.ts';
import { tempFolder, test } from '../support/suite.ts';

/** A folder that stands for the board's root, with these files in it. */
function sysroot(files = {}) {
  const root = tempFolder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return { FERRULE_SYSROOT: root };
}

const SET_CLOCK = { 'run/systemd/timesync/synchronized': '' };

function configFile(config, folder = tempFolder()) {
  writeFileSync(join(folder, 'ferrule.toml'), `id = "test"\ndata_dir = "data"\ndiscover = false\n${config}`);
  return join(folder, 'ferrule.toml');
}

/** Each fault as one line, with its fix. */
function faultsIn({ code, stdout, stderr }) {
  const faults = [...stdout.matchAll(/^FAULT +(.*)\n +Fix: (\S.*)/gm)].map(([, text, fix]) => `${text} ${fix}`);
  assert.is(faults.length, stdout.match(/^FAULT/gm)?.length ?? 0, 'every fault has a fix');
  assert.is(code, faults.length > 0 ? 1 : 0, stdout + stderr);
  return faults;
}

async function doctor(file, env = sysroot(SET_CLOCK)) {
  return faultsIn(await ferrule(['doctor', '-c', file], { env }));
}

function assertFaults(faults, patterns) {
  assert.is(faults.length, patterns.length, faults.join('\n'));
  patterns.forEach((pattern, i) => assert.match(faults[i], pattern, faults[i]));
}

test('a healthy gateway has no fault, and is not disturbed', async () => {
  const cloud = await startMosquitto();
  const { gateway, boiler } = await gatewayWithBoiler(`[[upstream]]\nurl = "${cloud.url}"\n`, {
    env: sysroot(SET_CLOCK),
  });
  await boiler.write('{"t":1}\n');
  await gateway.statusWhere(
    ({ devices, upstreams }) => devices[0].received === 1 && upstreams[0].state === 'connected',
  );
  assertFaults(await doctor(gateway.configFile), []);
  assert.is((await gateway.status()).upstreams[0].connects, 1);
  assert.is(cloud.stderr.match(/New client connected/g).length, 1);
});

test('it names a component that cannot run', async () => {
  const config = '[[component]]\nname = "avg"\ncommand = ["./missing"]\nsubscribe = "in"\n';
  const gateway = await startGateway(config, { env: sysroot(SET_CLOCK) });
  await gateway.statusWhere(({ components }) => components[0].state === 'restarting');
  assertFaults(await doctor(gateway.configFile), [/^component avg: it cannot be started: there is no program/]);
});

test('it names a missing port, a file, a held port, the serial console and an unset clock', async () => {
  const env = sysroot({
    'proc/cmdline': 'console=ttyAMA0,115200 console=tty1 rootwait',
    'sys/class/tty/ttyAMA0/type': '32',
    'dev/null': '',
    'run/systemd/timesync/other': '',
  });
  const [held, uart] = [plugIn(), plugIn(join(env.FERRULE_SYSROOT, 'dev/ttyAMA0'))];
  const holder = start('sh', ['-c', 'exec 3<"$0"; echo open; exec sleep 600', held.path]);
  await holder.printed(/open/);
  const ports = { gone: { path: 'ttyGone' }, file: { path: 'ferrule.toml' }, held, uart, fine: plugIn() };
  const file = configFile(
    Object.entries(ports)
      .map(([name, port]) => deviceTable(name, port))
      .join(''),
  );
  assertFaults(await doctor(file, env), [
    /^gone: .*ttyGone does not exist.*Plug it in/,
    /^file: .*is not a serial port/,
    new RegExp(`^held: .*pid ${holder.pid}\\b.*Stop that program`),
    /^uart: .*serial console.*raspi-config/,
    /^clock: .*has not been set.*timedatectl/,
  ]);
});

test('it names a port and a data folder that the user has no right to', async () => {
  const folder = tempFolder();
  const port = plugIn(join(folder, 'tty'));
  const file = configFile(deviceTable('boiler', port), folder);
  const env = sysroot(SET_CLOCK);
  copyFileSync(FERRULE, join(folder, 'ferrule.cjs'));
  mkdirSync(join(folder, 'data'), 0o555);
  for (const path of [folder, env.FERRULE_SYSROOT]) chmodSync(path, 0o755);
  chmodSync(port.path, 0o060);
  const nobody = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  const result = await run(process.execPath, ['ferrule.cjs', 'doctor', '-c', file], { ...nobody, env, cwd: folder });
  assertFaults(faultsIn(result), [
    /^boiler: the user \S+ may not open .*(usermod -aG|chgrp)/,
    /^disk: .*may not write.*chown/,
  ]);
});

test('it names the step at which each upstream fails, and shows no password', async () => {
  const [folder, { ca, server }] = [tempFolder(), makeCertificates()];
  const tls = `tls = { cert = "${server.cert}", key = "${server.key}" }`;
  const cloud = await startGateway(authTable(folder, { ann: 'right' }) + listener('mqtt', tls), { folder });
  const upstream = (name, port, more = '') =>
    `[[upstream]]\nname = "${name}"\nurl = "mqtts://127.0.0.1:${port}"\n${more}\n`;
  const login = (password) => `ca = "${ca}"\nusername = "ann"\npassword = "${password}"`;
  const config =
    upstream('closed', await freePort()) +
    upstream('stranger', cloud.port()) +
    upstream('locked', cloud.port(), login('hunter2')) +
    upstream('fine', cloud.port(), login('right'));
  const result = await ferrule(['doctor', '-c', configFile(config)], { env: sysroot(SET_CLOCK) });
  assertFaults(faultsIn(result), [
    /^upstream closed: TCP: .*refused/,
    /^upstream stranger: TLS: .*certificate/,
    /^upstream locked: login: /,
  ]);
  assert.match(result.stdout, /^ok +upstream fine: login/m);
  assert.not.match(result.stdout, 'hunter2');
});

test('it checks an upstream that only the running gateway knows, as with --upstream', async () => {
  const cloud = await startGateway(listener('mqtt', 'allow_anonymous = false'));
  const upstream = (name, port) => `[[upstream]]\nname = "${name}"\nurl = "mqtt://127.0.0.1:${port}"\n`;
  const config = upstream('closed', await freePort()) + upstream('locked', cloud.port());
  const gateway = await startGateway(config, { env: sysroot(SET_CLOCK) });
  await gateway.statusWhere(({ upstreams }) => upstreams.every(({ error }) => error));
  assertFaults(await doctor(configFile('', gateway.folder)), [
    /^upstream closed: TCP: .*refused/,
    /^upstream locked: .*refused the login/,
  ]);
});

test('it names input that is not understood, and goes on past a broken config', async () => {
  const { gateway, boiler } = await gatewayWithBoiler('', { env: sysroot(SET_CLOCK) });
  await boiler.write('{"t":\n'.repeat(3));
  await gateway.statusWhere(({ devices }) => Object.keys(devices[0].rejected).length > 0);
  writeFileSync(gateway.configFile, readFileSync(gateway.configFile, 'utf8').replace('baud', 'bawd'));
  assertFaults(await doctor(gateway.configFile), [/^config: .*Did you mean "baud"/, /^boiler: .*ferrule tap boiler/]);
});

test.run();
