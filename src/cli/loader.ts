/**
 * The only code in the bundle that Node runs itself. It runs the rest with V8's code cache, if `ferrule precompile` has saved one, so that the
 * start compiles next to nothing. The cache is code, so it lies beside the bundle, where the service cannot write.
 */
import { lstatSync, readFileSync, statSync } from 'node:fs';
import { Script } from 'node:vm';
import { gunzipSync, gzipSync } from 'node:zlib';
import type * as Loader from 'ferrule:loader';
import { unlessFails } from '../platform/facts.ts';

type Main = (require: (id: string) => unknown, dirname: string) => void;

/** Its body is one comment, which holds the source of a `Main`. So Node does not parse it, and the text is not copied. */
declare function bundledSource(): void;
const LINES_BEFORE_SOURCE = 2;

const cachePath = `${__filename}.cache`;

/** V8 would take a cache for any source of the same length, or from another build of its own version. */
function cacheHeader(): Buffer {
  const files = [__filename, process.execPath].map((path) => statSync(path));
  return Buffer.from(`ferrule code cache 1 ${files.map(({ size, mtimeMs }) => `${size} ${mtimeMs}`).join(' ')}\n`);
}

/** Throws if the file is missing or damaged. V8 would crash on damage, so it is in gzip's frame, uncompressed, for the checksum. */
function readCache(): Buffer | undefined {
  // In a folder such as /tmp, anyone can put a file beside the bundle.
  if (![0, statSync(__filename).uid].includes(lstatSync(cachePath).uid)) return undefined;
  const [contents, header] = [gunzipSync(readFileSync(cachePath), { chunkSize: 2 ** 21 }), cacheHeader()];
  return contents.subarray(0, header.length).equals(header) ? contents.subarray(header.length) : undefined;
}

const text = bundledSource.toString();
const script = new Script(text.slice(text.indexOf('/*') + 2, text.lastIndexOf('*/')), {
  filename: __filename,
  lineOffset: LINES_BEFORE_SOURCE,
  cachedData: unlessFails(readCache),
});

const loader: typeof Loader = {
  cachePath,
  isCacheInUse: script.cachedDataRejected === false,
  createCache: () => gzipSync(Buffer.concat([cacheHeader(), script.createCachedData()]), { level: 0 }),
  importModule: (url) => import(url),
};

(script.runInThisContext() as Main)((id) => (id === 'ferrule:loader' ? loader : require(id)), __dirname);
