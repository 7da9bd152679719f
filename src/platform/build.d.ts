/** What scripts/build.mjs puts into the bundle. */
declare module 'ferrule:build' {
  export const version: string;
  /** Each addon's binaries by target, such as `x64` or `armv7`. */
  export const addons: Record<'ring' | 'serialport', Record<string, { hash: string; packed(): string } | undefined>>;
}

/** The files in devices/profiles/library: a JSON array of names and texts, compressed with Brotli, in base64. */
declare module 'ferrule:profiles' {
  export default function packed(): string;
}

declare module 'node-gyp-build' {
  export default function load(folder: string): unknown;
}

/** serialport's one call of node-gyp-build returns what was given here, since the bundle has no prebuilds folder. */
declare module 'ferrule:serialport-addon' {
  export function provide(addon: unknown): void;
}

/** What cli/loader.ts gives to the code that it loads. */
declare module 'ferrule:loader' {
  export const cachePath: string;
  export const isCacheInUse: boolean;
  /** The contents for `cachePath`, with all the code that has run so far. */
  export function createCache(): Buffer;
  /** `import()`, which Node allows only in code that it has loaded itself. */
  export function importModule(url: string): Promise<unknown>;
}
