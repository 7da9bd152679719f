// Installs what a script needs and lacks. It imports only Node's own modules, so it runs in a fresh clone.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

// Debian puts servers in sbin, which an ordinary user's PATH leaves out.
process.env.PATH += ':/usr/sbin:/sbin';

export function hasProgram(name) {
  return spawnSync('sh', ['-c', 'command -v "$0"', name]).status === 0;
}

export function ensureNodeModules() {
  if (existsSync(`${ROOT}node_modules/.bin/esbuild`) && !isLockNewer()) return;
  console.log('Installing the npm packages.');
  // npm passes its flags down in the environment; these would turn a local install into something else.
  const env = {
    ...process.env,
    npm_config_global: 'false',
    npm_config_location: 'project',
    npm_config_dry_run: 'false',
  };
  const args = ['install', '--no-save', '--include=dev', '--ignore-scripts', '--loglevel=error', '--prefix', ROOT];
  execFileSync('npm', args, { cwd: ROOT, env, stdio: ['ignore', 2, 2] });
}

function isLockNewer() {
  const modifiedMs = (path) => statSync(ROOT + path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return modifiedMs('package-lock.json') > modifiedMs('node_modules/.package-lock.json') + 1000;
}

function isInstalled(name) {
  return spawnSync('dpkg-query', ['-W', '-f=${Status}', name], { encoding: 'utf8' }).stdout?.endsWith(' installed');
}

/** Installs the Debian packages that are missing. Their services are not started: tests run their own. */
export function ensurePackages(names) {
  if (!hasProgram('apt-get')) return console.log(`No apt here, so these must be installed already: ${names.join(' ')}`);
  const missing = [...new Set(names)].filter((name) => !isInstalled(name));
  if (missing.length === 0) return;
  console.log(`Installing from Debian: ${missing.join(' ')}`);
  const asRoot = process.getuid() === 0 ? [] : ['sudo'];
  const apt = (...args) => {
    const options = ['-qq', '-o', 'DPkg::Lock::Timeout=300'];
    const [program, ...rest] = [...asRoot, 'env', 'DEBIAN_FRONTEND=noninteractive', 'SYSTEMD_OFFLINE=1', 'apt-get'];
    execFileSync(program, [...rest, ...options, ...args], { stdio: ['inherit', 'ignore', 'inherit'] });
  };
  apt('update');
  apt('install', '-y', '--no-install-recommends', ...missing);
}
