// Builds the single file, with the addons that the compilers at hand can make, and its code cache.
//
//   node scripts/build.mjs [FILE]        default: dist/ferrule.cjs
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { resolve } from 'node:path';
import { ensureNodeModules, ROOT } from './lib/dependencies.mjs';

/**
 * To prepare `npm install -g GIT-URL`, npm runs `npm install` in a temporary clone, and lets it inherit the -g. That puts
 * a link to the clone where the package belongs, which leads nowhere once npm has finished. This puts the folder back.
 */
function undoLinkToTemporaryClone() {
  const { _PACOTE_NO_PREPARE_: isGitInstall, npm_config_global_prefix: prefix, npm_package_name: name } = process.env;
  const path = `${prefix}/lib/node_modules/${name}`;
  if (!isGitInstall || !lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return;
  if (!existsSync(path) || realpathSync(path) !== realpathSync(ROOT)) return;
  unlinkSync(path);
  mkdirSync(path);
}

ensureNodeModules();
const { addonsFor, targetsAtHand } = await import('./lib/addons.mjs');
const { bundleProduct, precompile } = await import('./lib/bundle.mjs');
const path = resolve(process.argv[2] ?? `${ROOT}dist/ferrule.cjs`);
await bundleProduct(addonsFor(targetsAtHand()), path);
precompile(path);
undoLinkToTemporaryClone();
