import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { callGateway } from '../../src/platform/control.ts';
import { run, start } from './process.ts';
import { succeed } from './release.ts';
import { cleanUp, tempFolder } from './suite.ts';
import { waitFor } from './wait.ts';

const DATA = '/var/lib/ferrule';

/** The board has a network of its own, in which every port is free. */
const BROKER_PORT = 2883;
const LINK_PORT = 3883;
export const CLOUD_URL = `mqtt://127.0.0.1:${LINK_PORT}`;

/**
 * Where PID 1 is not systemd, systemd-nspawn needs a cgroup, a /run and a process tree of its own. The extra system calls
 * let a unit's device list take effect, and the clock's state be read, as on a board.
 */
const BOOT = `
  echo $$ >"$0/cgroup.procs" &&
  exec unshare --mount --cgroup --pid --fork --mount-proc --kill-child sh -c '
    mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
    exec systemd-nspawn --boot --register=no --keep-unit --private-network --link-journal=no --console=passive \\
      --machine=board --resolv-conf=off --timezone=off --system-call-filter="bpf adjtimex clock_adjtime" "$@"' sh "$@"`;

function removeCgroup(path) {
  const children = readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  for (const { name } of children) removeCgroup(join(path, name));
  rmdirSync(path);
}

function newCgroup() {
  const mount = /^\S+ (\S+) cgroup2 /m.exec(readFileSync('/proc/self/mounts', 'utf8'))[1];
  const own = /^0::(.*)/m.exec(readFileSync('/proc/self/cgroup', 'utf8'))[1];
  const path = join(mount, own, `ferrule-test-${process.pid}-${Date.now()}`);
  mkdirSync(path);
  const isEmpty = () => readFileSync(join(path, 'cgroup.events'), 'utf8').includes('populated 0');
  const emptied = () => waitFor('the container to end', isEmpty);
  cleanUp(() => emptied().then(() => removeCgroup(path)));
  return { path, emptied };
}

/** A copy of a root file system, to boot and to change. */
export async function flash(image) {
  const card = join(tempFolder(), 'root');
  await succeed('cp', ['-a', image, card]);
  return card;
}

/** Writes a file, and the folders above it, at a path as the board sees it. */
export function put(card, path, text, mode = 0o644) {
  mkdirSync(dirname(card + path), { recursive: true });
  writeFileSync(card + path, text, { mode });
}

/** Boots the card's own systemd in a container. `options` are systemd-nspawn's. */
export async function boot(card, options = []) {
  const cgroup = newCgroup();
  const container = start('sh', ['-c', BOOT, cgroup.path, '--directory', card, ...options]);
  const initScope = join(cgroup.path, 'payload/init.scope/cgroup.procs');
  const pid = await waitFor('systemd to start', () => {
    if (container.hasEnded) throw new Error(`the container ended: ${container.stderr}`);
    return existsSync(initScope) && readFileSync(initScope, 'utf8').split('\n')[0];
  });
  const inside = (command) => ['-t', pid, '-a', 'env', '-i', 'PATH=/usr/local/bin:/usr/bin', 'sh', '-c', command];
  const withLog = async (error) => {
    throw new Error(`${error.message}\nThe service's log:\n${(await board.log()).slice(-3000)}`);
  };
  const board = {
    pid,
    run: (command) => run('nsenter', inside(command)),
    start: (command) => start('nsenter', inside(command)),
    /** Resolves to what a command that must succeed printed. */
    sh: async (command) => (await succeed('nsenter', inside(command)).catch(withLog)).trim(),
    property: (name) => board.sh(`systemctl show --value -p ${name} ferrule`),
    log: async () => (await board.run('journalctl -o cat -u "ferrule*"')).stdout,
    until: (what, probe) => waitFor(what, probe, 90_000).catch(withLog),
    statusWhere: (passes = (_status) => true, data = card + DATA) =>
      board.until(`a status where ${passes}`, () =>
        callGateway(data, { command: 'status' }).then(
          (status) => passes(status) && status,
          () => false,
        ),
      ),
    /** Ends every process at once, and with them all that is in /run. */
    kill: () => container.stop('SIGKILL').then(cgroup.emptied),
  };
  await waitFor('the boot', async () =>
    /running|degraded/.test((await board.run('systemctl is-system-running')).stdout),
  );
  return board;
}

/** A sensor at /dev/sensor, which like a real port is open only to root and the group dialout. */
export async function plugSensorInto(board) {
  const socat = board.start('exec socat -d -d -u STDIN pty,rawer,link=/dev/sensor,group=dialout,mode=660');
  await socat.printed(/starting data transfer/);
  let count = 0;
  return {
    /** Sends the next readings, `{"n": 0}` and so on. Returns how many it has sent in all. */
    send(more) {
      socat.child.stdin.write(Array.from({ length: more }, () => `{"n":${count++}}\n`).join(''));
      return count;
    },
  };
}

/** A Mosquitto that the board reaches at CLOUD_URL while the link is up. With `login`, it wants that user and password. */
export async function startCloudFor(board, login = []) {
  const folder = tempFolder();
  const settings = ['user root', 'max_queued_messages 0', `listener ${BROKER_PORT} 127.0.0.1`];
  if (login.length > 0) await succeed('mosquitto_passwd', ['-b', '-c', join(folder, 'passwd'), ...login]);
  settings.push(login.length > 0 ? `password_file ${folder}/passwd` : 'allow_anonymous true');
  writeFileSync(join(folder, 'conf'), `${settings.join('\n')}\n`);
  const beside = (...words) => start('nsenter', ['-t', board.pid, '--net', ...words]);
  await beside('mosquitto', '-c', join(folder, 'conf')).printed(/mosquitto version \S+ running/);

  const as = login.length > 0 ? ['-u', login[0], '-P', login[1]] : [];
  const where = ['-h', '127.0.0.1', '-p', `${BROKER_PORT}`, '-t', 'ferrule/+/dev/+/up', '-t', '$SYS/broker/version'];
  const subscriber = beside('mosquitto_sub', ...where, '-q', '1', ...as);
  await subscriber.printed(/mosquitto version/);
  const readings = () => (subscriber.stdout.match(/^\{.*\}$/gm) ?? []).map((line) => JSON.parse(line).data.n);
  const relay = `socat TCP-LISTEN:${LINK_PORT},bind=127.0.0.1,fork,reuseaddr TCP:127.0.0.1:${BROKER_PORT}`;
  return {
    linkUp: () => board.sh(`systemd-run --quiet --collect --unit=link ${relay}`),
    linkDown: () => board.sh('systemctl stop link'),
    /** Resolves to the numbers of all readings so far, once the last of `count` is among them. */
    readingsUpTo: (count) => board.until(`reading ${count - 1}`, () => readings().includes(count - 1) && readings()),
  };
}
