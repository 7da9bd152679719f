/** A generator that gives the same numbers for the same seed. */
export function seeded(seed) {
  let state = seed >>> 0;
  // A counter, passed through an integer hash.
  const next = () => {
    let x = (state = (state + 0x9e3779b9) >>> 0);
    x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
    x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
    return ((x ^ (x >>> 16)) >>> 0) / 2 ** 32;
  };
  /** From `min` to `max`, both included. */
  const int = (min, max) => min + Math.floor(next() * (max - min + 1));
  return {
    next,
    int,
    chance: (probability) => next() < probability,
    pick: (items) => items[int(0, items.length - 1)],
    bytes: (length) => Buffer.from(Array.from({ length }, () => int(0, 255))),
    /** Cuts `bytes` into pieces of 1 to `maxLength` bytes. */
    split(bytes, maxLength = 16) {
      const pieces = [];
      for (let at = 0; at < bytes.length;) pieces.push(bytes.subarray(at, (at += int(1, maxLength))));
      return pieces;
    },
    /** A copy with a few bytes changed, added or taken out. */
    mutate(bytes) {
      const copy = [...bytes];
      for (let edits = int(1, 3); edits > 0; edits--) {
        copy.splice(int(0, copy.length), int(0, 1), ...(next() < 0.75 ? [int(0, 255)] : []));
      }
      return Buffer.from(copy);
    },
  };
}
