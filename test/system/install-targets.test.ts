// Needs: mmdebstrap qemu-user-static gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
// The release file on each processor and each Node that it is for.
import { spawnSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { armRoot, cachedFolder } from '../support/debian.ts';
import { startGateway } from '../support/gateway.ts';
import { carryReadings, unpackedAddons, wrapperFor } from '../support/main-job.ts';
import { buildRelease, succeed, unpackRelease } from '../support/release.ts';
import { tempFolder, test } from '../support/suite.ts';

const hasMicromamba = spawnSync('micromamba', ['--version']).status === 0;

let source;

/** The release file, alone in a folder. */
async function releaseFile(edit = (text) => text) {
  source ??= readFileSync(join(await buildRelease(), 'ferrule.cjs'), 'utf8');
  const file = join(tempFolder(), 'ferrule.cjs');
  writeFileSync(file, edit(source));
  return file;
}

/** The same, with a code cache that this Node has made and takes. */
async function precompiledFor([program, ...words]) {
  const file = await releaseFile();
  assert.match(await succeed(program, [...words, file, 'precompile']), 'Saved');
  assert.match(await succeed(program, [...words, file, 'precompile']), 'is up to date');
  return file;
}

async function emulatedNode(architecture) {
  const root = await armRoot(architecture);
  // QEMU would open this in place of the machine's own, and no pseudo-terminals are mounted beside it.
  rmSync(join(root, 'dev/ptmx'), { force: true });
  return [
    'nice',
    architecture === 'arm64' ? 'qemu-aarch64-static' : 'qemu-arm-static',
    '-L',
    root,
    `${root}/usr/bin/node`,
  ];
}

async function condaNode(major) {
  const create = (path) =>
    succeed('nice', ['micromamba', 'create', '-qy', '-p', path, '-c', 'conda-forge', `nodejs=${major}`]);
  return [join(await cachedFolder(`node${major}`, major, create), 'bin/node')];
}

const describe = ([program, ...words]) => succeed(program, [...words, '-p', 'process.version + " " + process.arch']);

test('a release can be checked, unpacked and made again byte for byte', async () => {
  const [release, again, unpacked] = [await buildRelease(), await buildRelease(), tempFolder()];
  assert.is(readFileSync(join(release, 'SHA256SUMS'), 'utf8'), readFileSync(join(again, 'SHA256SUMS'), 'utf8'));
  assert.match(await succeed('sha256sum', ['-c', 'SHA256SUMS'], { cwd: release }), /ferrule\.cjs: OK\n.*\.tar\.gz: OK/);
  await unpackRelease(release, unpacked);
  const checked = await succeed('sha256sum', ['-c', 'SHA256SUMS'], { cwd: unpacked });
  for (const file of ['ferrule.cjs', 'install.sh', 'systemd/ferrule.service']) assert.match(checked, `${file}: OK`);
});

for (const architecture of ['arm64', 'armhf']) {
  for (const ring of ['native', 'typescript']) {
    test(`emulated ${architecture}, Node 18, ${ring} ring: the main job`, async () => {
      const node = await emulatedNode(architecture);
      assert.match(await describe(node), architecture === 'arm64' ? /^v18\.20.* arm64$/m : /^v18\.20.* arm$/m);
      const env = ring === 'native' ? {} : { FERRULE_NATIVE: '0' };
      const file = await (ring === 'native' ? precompiledFor(node) : releaseFile());
      const { gateway, status } = await carryReadings({ file, node, env });
      assert.is(status.ring, ring);
      assert.not.match(gateway.stderr, 'cannot be loaded');
    });
  }
}

test("on Debian's Node 18, a data folder's lock holds for that folder alone, and ends with its gateway", async () => {
  const options = { file: await releaseFile(), wrapper: wrapperFor(await emulatedNode('arm64')) };
  const [first] = [await startGateway('', options), await startGateway('', options)];
  const again = { ...options, folder: first.folder };
  rmSync(join(first.data, 'control.sock'));
  assert.match((await startGateway('', again).catch((error) => error)).message, 'another Ferrule is using');
  await first.stop('SIGKILL');
  await startGateway('', again);
});

// No Node at hand runs on an emulated ARMv6. So these builds run on ARMv7, and are then read for what they ask of a CPU.
test('the armv6 addons run the main job, and hold no later instructions', async () => {
  const file = await releaseFile((text) => text.replaceAll(/\barmv7(?="?: ?\{)/g, 'unused'));
  const { gateway, status } = await carryReadings({ file, node: await emulatedNode('armhf') });
  const addons = unpackedAddons(gateway);
  assert.equal([status.ring, addons.length], ['native', 2]);
  for (const addon of addons) assert.match(await succeed('readelf', ['-A', addon]), /Tag_CPU_arch: v6(KZ|K)?$/m);
});

test('the armv6 helper builds with a 64-bit time_t too, and a build with ARMv7 code is refused', async () => {
  const script = `
    const { addonsFor, TARGETS } = await import('./scripts/lib/addons.mjs');
    TARGETS.armv6.flags.push(...process.argv.slice(1));
    console.log('armv6' in addonsFor(['armv6']).ring);`;
  const isAccepted = (...flags) => succeed(process.execPath, ['--input-type=module', '-e', script, '--', ...flags]);
  assert.is(await isAccepted('-D_TIME_BITS=64', '-D_FILE_OFFSET_BITS=64'), 'true\n');
  assert.is(await isAccepted('-Wl,--undefined=__aeabi_l2d'), 'false\n');
});

for (const major of [20, 22, 24]) {
  const isThisNode = process.version.startsWith(`v${major}.`);
  (isThisNode || hasMicromamba ? test : test.skip)(`Node ${major} on this machine: the main job`, async () => {
    const node = isThisNode ? [process.execPath] : await condaNode(major);
    assert.match(await describe(node), `v${major}.`);
    const { gateway, status } = await carryReadings({ file: await precompiledFor(node), node });
    assert.is(status.ring, 'native');
    assert.not.match(gateway.stderr, /cannot be loaded|Warning: /);
  });
}

test.run();
