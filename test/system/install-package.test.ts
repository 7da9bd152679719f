// Needs: git
// The npm package, made from a fresh clone and installed somewhere else.
import { cpSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { carryReadings } from '../support/main-job.ts';
import { succeed } from '../support/release.ts';
import { tempFolder, test } from '../support/suite.ts';

const SOURCES = [
  'package.json',
  'package-lock.json',
  '.npmrc',
  '.gitignore',
  'tsconfig.json',
  'LICENSE',
  'src',
  'native',
  'scripts',
];

function freshClone() {
  const folder = tempFolder();
  for (const name of SOURCES) cpSync(name, join(folder, name), { recursive: true });
  return folder;
}

/** Without the settings that an npm around this test passes down. */
function npm(args, cwd) {
  const env = Object.fromEntries(
    Object.keys(process.env).flatMap((key) =>
      /^npm_(package|lifecycle|command|config_(local_)?prefix)/.test(key) ? [[key, undefined]] : [],
    ),
  );
  return succeed('nice', ['npm', ...args], { cwd, env: { ...env, npm_config_prefer_offline: 'true' } });
}

async function checkCommand(command) {
  assert.match(await succeed(command, ['--version']), /^ferrule \d+\.\d+/);
  assert.is((await carryReadings({ file: realpathSync(command) })).status.ring, 'native');
}

test('the command works when installed from `npm pack`, with no other package', async () => {
  const [clone, project] = [freshClone(), tempFolder()];
  await npm(['pack'], clone);
  const tarball = readdirSync(clone).find((name) => name.endsWith('.tgz'));
  await npm(['install', '--prefix', project, join(clone, tarball)], project);
  assert.equal(
    readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.')),
    ['ferrule'],
  );
  await checkCommand(join(project, 'node_modules/.bin/ferrule'));
});

test('the command works when installed globally from a git URL', async () => {
  const [clone, prefix] = [freshClone(), tempFolder()];
  const commit = 'git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test';
  await succeed('sh', ['-c', commit], { cwd: clone });
  await npm(['install', '--global', '--prefix', prefix, `git+file://${clone}`], prefix);
  await checkCommand(join(prefix, 'bin/ferrule'));
});

test.run();
