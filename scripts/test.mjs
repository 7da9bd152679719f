// Builds the product and runs the tests against it, each file in its own process.
//
//   node scripts/test.mjs [--system] [PART OF A FILE'S PATH]...
//
// --system runs test/system, the slow tests that need root, in place of the others. A test file names the Debian packages
// that it needs on a line `// Needs: socat mosquitto`.
import { spawn } from 'node:child_process';
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { ensureNodeModules, ensurePackages, ROOT } from './lib/dependencies.mjs';

const isSystem = process.argv.includes('--system');
const patterns = process.argv.slice(2).filter((argument) => !argument.startsWith('--'));
const TIMEOUT_MS = isSystem ? 1_200_000 : 170_000;
// Tests mostly wait for other processes, so more run at once than there are cores.
const CONCURRENCY = isSystem ? 2 : availableParallelism() + 2;
// A container or `unshare` copies every mount in sight, and keeps it after its owner has unmounted it. A test that
// cuts a disk's power would then get the dead file system back. So each system test has a mount namespace of its own.
const NODE = [...(isSystem ? ['unshare', '--mount'] : []), process.execPath, '--enable-source-maps'];

const files = readdirSync(`${ROOT}test`, { recursive: true })
  .filter((file) => file.endsWith('.test.ts') && file.startsWith('system/') === isSystem)
  .filter((file) => patterns.length === 0 || patterns.some((pattern) => `test/${file}`.includes(pattern)))
  .sort();
if (files.length === 0) throw new Error('no test file matches');

const needs = (file) => /^\/\/ Needs: (.*)/m.exec(readFileSync(`${ROOT}test/${file}`, 'utf8'))?.[1].split(' ') ?? [];
ensureNodeModules();
ensurePackages(['gcc', 'libc6-dev', 'socat', 'mosquitto', 'mosquitto-clients', 'openssl', ...files.flatMap(needs)]);

const { build } = await import('esbuild');
const { hostAddons } = await import('./lib/addons.mjs');
const { bundleOptions, bundleProduct, precompile } = await import('./lib/bundle.mjs');
const addons = hostAddons();
const options = bundleOptions(addons);
await bundleProduct(addons, `${ROOT}dist/ferrule.cjs`);
precompile(`${ROOT}dist/ferrule.cjs`);
await build({
  ...options,
  entryPoints: files.map((file) => `test/${file}`),
  external: [...options.external, 'uvu', 'mqtt', 'esbuild', 'playwright-core'],
  outbase: 'test',
  outdir: '.cache/test',
  outExtension: { '.js': '.cjs' },
  sourcemap: 'inline',
});

const groups = new Set();

/** Ends a test file's process and all that it started, which share its process group. */
function endGroup(pid) {
  groups.delete(pid);
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // They have all ended already.
  }
}

process.on('exit', () => groups.forEach(endGroup));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

async function run(file) {
  const started = Date.now();
  const [program, ...args] = [...NODE, `.cache/test/${file.replace(/ts$/, 'cjs')}`];
  const child = spawn(program, args, {
    cwd: ROOT,
    // Each of the many starts of Node would parse these certificates. Only a system test reaches a registry.
    env: { ...process.env, FORCE_COLOR: '0', ...(!isSystem && { NODE_EXTRA_CA_CERTS: undefined }) },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  groups.add(child.pid);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk;
      // uvu's last line. A handle that a test left open must not hold up the run.
      if (/^ {2}Duration: /m.test(output)) setTimeout(endGroup, 2000, child.pid).unref();
    });
  }
  const timeout = setTimeout(() => ((output += '\nTimed out.'), endGroup(child.pid)), TIMEOUT_MS);
  child.on('exit', () => endGroup(child.pid));
  const code = await new Promise((resolve) => child.on('close', resolve));
  clearTimeout(timeout);

  const count = (label) => Number(new RegExp(`^  ${label}: +(\\d+)`, 'm').exec(output)?.[1] ?? 0);
  const passed = count('Passed');
  const failed = count('Total') - passed || (passed === 0 || code ? 1 : 0);
  const skipped = count('Skipped') > 0 ? `, ${count('Skipped')} skipped` : '';
  if (failed > 0) console.log(output);
  console.log(
    `${failed > 0 ? 'FAIL' : 'ok  '} ${file}: ${passed} passed${skipped}, ${((Date.now() - started) / 1000).toFixed(1)} s`,
  );
  return { passed, failed };
}

const total = { passed: 0, failed: 0 };
async function work() {
  while (files.length > 0) {
    const { passed, failed } = await run(files.shift());
    total.passed += passed;
    total.failed += failed;
  }
}
await Promise.all(Array.from({ length: CONCURRENCY }, work));
if (process.env.TEST_TOTALS) appendFileSync(process.env.TEST_TOTALS, `${total.passed} ${total.failed}\n`);
console.log(`${total.passed} passed, ${total.failed} failed`);
process.exit(total.failed > 0 ? 1 : 0);
