/** What scripts/build.mjs puts into the bundle. */
declare module 'ferrule:build' {
  export const version: string;
  /** Each addon's binaries by target, such as `x64` or `armv7`. */
  export const addons: Record<'ring' | 'serialport', Record<string, { hash: string; base64(): string } | undefined>>;
}

declare module 'node-gyp-build' {
  export default function load(folder: string): unknown;
}
