// Builds dist/ferrule.cjs.
import { ensureNodeModules, ROOT } from './lib/dependencies.mjs';

ensureNodeModules();
const { hostAddons } = await import('./lib/addons.mjs');
const { bundleProduct } = await import('./lib/bundle.mjs');
await bundleProduct(hostAddons(), `${ROOT}dist/ferrule.cjs`);
