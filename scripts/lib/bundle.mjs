// How TypeScript becomes one CommonJS file: the product, or a test.
import { spawnSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import { tokenizer, tokTypes } from 'acorn';
import { build, transform } from 'esbuild';
import { ROOT } from './dependencies.mjs';

export const { version } = JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8'));

/** Modules that exist only in the bundle. Each is a function that makes its source, called if something imports it. */
function virtualModules(modules) {
  return {
    name: 'virtual',
    setup(bundler) {
      const filter = new RegExp(`^(${Object.keys(modules).join('|')})$`);
      bundler.onResolve({ filter }, ({ path }) => ({ path, namespace: 'virtual' }));
      bundler.onLoad({ filter, namespace: 'virtual' }, async ({ path }) => ({ contents: await modules[path]() }));
    },
  };
}

const SERIALPORT_ADDON =
  'let addon; module.exports = () => addon; module.exports.provide = (given) => { addon = given; };';

/** Leaves serialport's parsers and mock out, and points its call of node-gyp-build at the unpacked addon. */
const serialport = {
  name: 'serialport',
  setup(bundler) {
    bundler.onResolve({ filter: /^serialport$/ }, () => ({
      path: `${ROOT}node_modules/serialport/dist/serialport.js`,
    }));
    bundler.onResolve({ filter: /^node-gyp-build$/ }, ({ importer }) =>
      importer.includes('bindings-cpp') ? { path: 'ferrule:serialport-addon', namespace: 'virtual' } : undefined,
    );
  },
};

/** esbuild would drop an import of one of Node's modules that binds no name. */
const preloads = {
  name: 'preloads',
  setup(bundler) {
    bundler.onResolve({ filter: /^node:/ }, ({ path, importer }) =>
      importer.endsWith('/v8-flags.ts') ? { path, external: true, sideEffects: true } : undefined,
    );
  },
};

/** The packages in the dashboard's script, which has a build of its own. */
const PAGE_PACKAGES = ['node_modules/preact', 'node_modules/uplot'];

/** The dashboard's files by name, as a browser gets them: compressed, which also saves V8 from keeping their text. */
async function pageSource() {
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: [{ in: 'src/dashboard/main.tsx', out: 'page' }, 'src/dashboard/index.html', 'src/dashboard/icon.svg'],
    loader: { '.html': 'copy', '.svg': 'copy' },
    outdir: 'page',
    bundle: true,
    platform: 'browser',
    format: 'iife',
    target: ['es2020', 'safari15'],
    minify: true,
    write: false,
  });
  const files = outputFiles.map(({ path, contents }) => [
    basename(path),
    gzipSync(contents, { level: 9 }).toString('base64'),
  ]);
  return `export default function files() { return ${JSON.stringify(Object.fromEntries(files))}; }`;
}

/** Each binary is behind a method, so that V8 makes a string only of those that are loaded. An arrow would not do. */
function addonsSource(addons) {
  return JSON.stringify(addons).replace(/"packed":("[^"]*")/g, 'packed() { return $1; }');
}

/** Compressed, since V8 keeps the bundle's whole source in memory. */
function profilesSource() {
  const folder = `${ROOT}src/devices/profiles/library`;
  const names = readdirSync(folder).flatMap((file) => /^(.+)\.toml$/.exec(file)?.[1] ?? []);
  const texts = names.sort().map((name) => [name, readFileSync(`${folder}/${name}.toml`, 'utf8')]);
  const packed = brotliCompressSync(JSON.stringify(texts), { params: { [constants.BROTLI_PARAM_QUALITY]: 9 } });
  return `export default function packed() { return "${packed.toString('base64')}"; }`;
}

export function bundleOptions(addons) {
  return {
    absWorkingDir: ROOT,
    bundle: true,
    platform: 'node',
    format: 'cjs',
    target: 'node18.20',
    // Node 18 has these. esbuild would put a call of `new RegExp` in the place of each.
    supported: { 'regexp-unicode-property-escapes': true },
    logLevel: 'warning',
    // cbor-x's entry for Node would bring in its native addon and streams.
    alias: { 'cbor-x': './node_modules/cbor-x/index.js' },
    // ws tries the two native addons, and does without them.
    external: ['bufferutil', 'utf-8-validate', 'ferrule:loader'],
    plugins: [
      serialport,
      preloads,
      virtualModules({
        'ferrule:serialport-addon': () => SERIALPORT_ADDON,
        'ferrule:build': () => `export const version = "${version}", addons = ${addonsSource(addons)};`,
        'ferrule:profiles': profilesSource,
        'ferrule:page': pageSource,
        // mqtt-packet traces through `debug`, which would print passwords whenever DEBUG is set.
        debug: () => 'module.exports = () => () => {};',
      }),
    ],
  };
}

/** The licence of every package that went into the bundle, as line comments. */
function licences(inputs) {
  const folders = new Set(
    Object.keys(inputs).flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const texts = ['.', ...folders, ...PAGE_PACKAGES].map((folder) => {
    const file = readdirSync(ROOT + folder).find((name) => /^licen[sc]e/i.test(name));
    const { name, license } = JSON.parse(readFileSync(`${ROOT}${folder}/package.json`, 'utf8'));
    return `${name} (${license})\n\n${file ? readFileSync(`${ROOT}${folder}/${file}`, 'utf8') : ''}`;
  });
  return texts.join('\n').replaceAll('\r', '').replace(/^/gm, '// ');
}

/** The same program with no `*` before a `/`, so that it can stand in a comment. */
function fitForComment(code) {
  const parts = [];
  let done = 0;
  for (const { type, start, end } of tokenizer(code, { ecmaVersion: 'latest' })) {
    const token = code.slice(start, end);
    if (!token.includes('*/')) continue;
    const closed = type === tokTypes.regexp ? token.replace(/\*\/(\w*)$/, '*(?:)/$1') : token;
    parts.push(code.slice(done, start), closed.replaceAll('*/', '*\\/'));
    done = end;
  }
  return parts.join('') + code.slice(done);
}

async function loaderSource(options) {
  const { outputFiles } = await build({ ...options, entryPoints: ['src/cli/loader.ts'], format: 'iife', write: false });
  return outputFiles[0].text;
}

/**
 * The source map beside the bundle is for reading stack traces. It is not installed.
 *
 * Bundling and minifying are two steps. In one, esbuild would wrap each module in an arrow function, which V8 parses in
 * full at every start. This way each stays in a method, which V8 only skims until the module is needed.
 */
export async function bundleProduct(addons, path) {
  const options = bundleOptions(addons);
  const { outputFiles, metafile } = await build({
    ...options,
    // Each becomes a `require`, which also spares Node its loader of ES modules.
    supported: { ...options.supported, 'dynamic-import': false },
    entryPoints: ['src/cli/main.ts'],
    sourcemap: 'inline',
    outfile: path,
    metafile: true,
    write: false,
  });
  const banner = [
    '#!/usr/bin/env node',
    // The installer reads the second line, since it may prepare an SD card on a machine that has no Node.
    `// ferrule ${version} for ${Object.keys(addons.ring).join(' ') || 'any'}`,
    // src/cli/loader.ts says why the program stands in a comment.
    'function bundledSource() {/*(function (require, __dirname) {',
  ].join('\n');
  // The file travels over LTE, and V8 keeps all of it in memory. A stack trace still names the methods.
  const { code, map } = await transform(outputFiles[0].text, {
    format: options.format,
    target: options.target,
    supported: options.supported,
    banner,
    minify: true,
    legalComments: 'none',
    // This keeps the source line in a crash report short.
    lineLimit: 200,
    sourcemap: 'external',
    sourcesContent: false,
  });
  const part = `${path}.${process.pid}`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.map`, map);
  const program = `${banner}${fitForComment(code.slice(banner.length))}})*/}`;
  writeFileSync(part, `${program}\n${await loaderSource(options)}${licences(metafile.inputs)}\n`);
  chmodSync(part, 0o755);
  renameSync(part, path);
}

/** Saves the code cache beside the bundle, as the installer does. Without it the start is only slower. */
export function precompile(path) {
  spawnSync(process.execPath, [path, 'precompile'], { stdio: ['ignore', 'ignore', 'inherit'] });
}
