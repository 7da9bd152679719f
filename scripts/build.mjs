// Builds the single file, with the addons that the compilers at hand can make.
//
//   node scripts/build.mjs [FILE]        default: dist/ferrule.cjs
import { resolve } from 'node:path';
import { ensureNodeModules, ROOT } from './lib/dependencies.mjs';

ensureNodeModules();
const { addonsFor, targetsAtHand } = await import('./lib/addons.mjs');
const { bundleProduct } = await import('./lib/bundle.mjs');
await bundleProduct(addonsFor(targetsAtHand()), resolve(process.argv[2] ?? `${ROOT}dist/ferrule.cjs`));
