// The native addons that go into the bundle.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { hasProgram, ROOT } from './dependencies.mjs';

const SERIALPORT_BUILDS = {
  x64: 'linux-x64/@serialport+bindings-cpp.glibc.node',
  arm64: 'linux-arm64/@serialport+bindings-cpp.armv8.glibc.node',
  armv7: 'linux-arm/@serialport+bindings-cpp.armv7.glibc.node',
  armv6: 'linux-arm/@serialport+bindings-cpp.armv6.glibc.node',
};

export const HOST = process.arch === 'arm' ? `armv${process.config.variables.arm_version}` : process.arch;

const hashOf = (...parts) =>
  parts
    .reduce((hash, part) => hash.update(part), createHash('sha256'))
    .digest('hex')
    .slice(0, 16);

/** Compiles the helper, unless these sources and flags were compiled before. Returns the path of the result. */
export function compileHelper(compiler, extraFlags = ['-s']) {
  const folder = `${ROOT}native/ring/`;
  const files = readdirSync(folder).map((name) => folder + name);
  const flags = [
    '-std=gnu11',
    '-O2',
    '-Wall',
    '-Wextra',
    '-shared',
    '-fPIC',
    '-pthread',
    '-fvisibility=hidden',
    ...extraFlags,
  ];
  const path = `${ROOT}.cache/native/${hashOf(compiler, ...flags, ...files.map((file) => readFileSync(file)))}.node`;
  if (existsSync(path)) return path;
  mkdirSync(`${ROOT}.cache/native`, { recursive: true });
  const sources = files.filter((file) => file.endsWith('.c'));
  const include = `-I${ROOT}node_modules/node-api-headers/include`;
  execFileSync(compiler, [...flags, include, ...sources, '-o', `${path}.${process.pid}`], { stdio: ['ignore', 2, 2] });
  renameSync(`${path}.${process.pid}`, path);
  return path;
}

function embed(path) {
  const bytes = readFileSync(path);
  return { hash: hashOf(bytes), base64: bytes.toString('base64') };
}

function hostHelper() {
  const compiler = process.env.CC ?? 'cc';
  const instead = 'The helper is left out, and Ferrule will read serial ports in TypeScript.';
  try {
    if (hasProgram(compiler)) return { [HOST]: embed(compileHelper(compiler)) };
    console.log(`No C compiler (${compiler}) was found. ${instead}`);
  } catch {
    console.log(`The C compiler (${compiler}) failed. ${instead}`);
  }
  return {};
}

/** The addons for this machine, as the module `ferrule:build` exports them. */
export function hostAddons() {
  const prebuild = `${ROOT}node_modules/@serialport/bindings-cpp/prebuilds/${SERIALPORT_BUILDS[HOST]}`;
  return { ring: hostHelper(), serialport: existsSync(prebuild) ? { [HOST]: embed(prebuild) } : {} };
}
