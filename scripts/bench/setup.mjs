// Builds and installs what the benchmarks run. All of it stays under .cache, out of the normal install.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { ensurePackages, ROOT } from '../lib/dependencies.mjs';

export const HERE = `${ROOT}scripts/bench`;
export const CACHE = `${ROOT}.cache/bench`;
export const FERRULE = `${ROOT}dist/ferrule.cjs`;

/** Node-RED 5 needs a newer Node than a Pi has. */
const NPM_PEERS = { aedes: '1.2.0', 'node-red': '4.1.18', 'node-red-node-serialport': '2.0.3' };

export function buildProduct() {
  ensurePackages(['gcc', 'libc6-dev', 'socat', 'mosquitto', 'mosquitto-clients']);
  execFileSync(process.execPath, [`${ROOT}scripts/build.mjs`], { stdio: 'inherit' });
  mkdirSync(CACHE, { recursive: true });
  for (const name of ['serialload', 'mqttload']) {
    execFileSync('cc', ['-O2', '-o', `${CACHE}/${name}`, `${HERE}/load/${name}.c`], { stdio: 'inherit' });
  }
}

/** The folder in which the peers from npm are installed. */
export function npmPeers() {
  const folder = `${CACHE}/peers`;
  if (Object.keys(NPM_PEERS).every((name) => existsSync(`${folder}/node_modules/${name}`))) return folder;
  console.error('Installing Aedes and Node-RED.');
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/package.json`, JSON.stringify({ dependencies: NPM_PEERS }));
  execFileSync('npm', ['install', '--ignore-scripts', '--loglevel=error', '--prefix', folder], { stdio: 'inherit' });
  return folder;
}
