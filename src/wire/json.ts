/** Checks JSON in place. That is several times faster than parsing, and long numbers keep their digits. */

const INVALID = -1;
const TOO_DEEP = -2;

export type JsonVerdict = 'valid' | 'invalid' | 'too-deep';

/** Whether `bytes[start..end)` is one JSON value in well-formed UTF-8, nested no deeper than `maxDepth`. */
export function checkJson(bytes: Uint8Array, start: number, end: number, maxDepth: number): JsonVerdict {
  const after = value(bytes, space(bytes, start, end), end, maxDepth);
  if (after < 0) return after === TOO_DEEP ? 'too-deep' : 'invalid';
  return space(bytes, after, end) === end ? 'valid' : 'invalid';
}

// Each of these takes the index where something should start, and returns the index after it, or a negative verdict.

function space(bytes: Uint8Array, at: number, end: number): number {
  for (; at < end; at++) {
    const byte = bytes[at];
    if (byte > 0x20 || (byte !== 0x20 && byte !== 0x09 && byte !== 0x0a && byte !== 0x0d)) break;
  }
  return at;
}

function value(bytes: Uint8Array, at: number, end: number, depthLeft: number): number {
  if (at >= end) return INVALID;
  switch (bytes[at]) {
    case 0x22: // "
      return string(bytes, at, end);
    case 0x7b: // {
    case 0x5b: // [
      return depthLeft === 0 ? TOO_DEEP : container(bytes, at, end, depthLeft - 1);
    case 0x74:
      return word('true', bytes, at, end);
    case 0x66:
      return word('false', bytes, at, end);
    case 0x6e:
      return word('null', bytes, at, end);
    default:
      return number(bytes, at, end);
  }
}

function container(bytes: Uint8Array, at: number, end: number, depthLeft: number): number {
  const isObject = bytes[at] === 0x7b;
  const closer = bytes[at] + 2; // ASCII has } and ] two after { and [.
  at = space(bytes, at + 1, end);
  if (at < end && bytes[at] === closer) return at + 1;
  for (;;) {
    if (isObject) {
      at = at < end && bytes[at] === 0x22 ? string(bytes, at, end) : INVALID;
      if (at < 0) return INVALID;
      at = space(bytes, at, end);
      if (at >= end || bytes[at] !== 0x3a) return INVALID;
      at = space(bytes, at + 1, end);
    }
    at = value(bytes, at, end, depthLeft);
    if (at < 0) return at;
    at = space(bytes, at, end);
    if (at < end && bytes[at] === closer) return at + 1;
    if (at >= end || bytes[at] !== 0x2c) return INVALID;
    at = space(bytes, at + 1, end);
  }
}

function word(text: string, bytes: Uint8Array, at: number, end: number): number {
  if (at + text.length > end) return INVALID;
  for (let i = 1; i < text.length; i++) if (bytes[at + i] !== text.charCodeAt(i)) return INVALID;
  return at + text.length;
}

function digits(bytes: Uint8Array, start: number, end: number): number {
  let at = start;
  while (at < end && bytes[at] >= 0x30 && bytes[at] <= 0x39) at++;
  return at > start ? at : INVALID;
}

function number(bytes: Uint8Array, at: number, end: number): number {
  if (bytes[at] === 0x2d) at++;
  at = at < end && bytes[at] === 0x30 ? at + 1 : digits(bytes, at, end);
  if (at > 0 && at < end && bytes[at] === 0x2e) at = digits(bytes, at + 1, end);
  if (at < 0 || at >= end || (bytes[at] | 0x20) !== 0x65) return at;
  return digits(bytes, bytes[at + 1] === 0x2b || bytes[at + 1] === 0x2d ? at + 2 : at + 1, end);
}

function string(bytes: Uint8Array, at: number, end: number): number {
  for (at++; at < end;) {
    const byte = bytes[at];
    if (byte === 0x22) return at + 1;
    if (byte === 0x5c) at = escape(bytes, at, end);
    else if (byte >= 0x80) at = utf8Sequence(bytes, at, end);
    else at = byte < 0x20 ? INVALID : at + 1;
    if (at < 0) break;
  }
  return INVALID;
}

function escape(bytes: Uint8Array, at: number, end: number): number {
  const text = String.fromCharCode(...bytes.subarray(at + 1, Math.min(end, at + 6)));
  return /^["\\/bfnrt]/.test(text) ? at + 2 : /^u[\da-fA-F]{4}/.test(text) ? at + 6 : INVALID;
}

/** The limits on the second byte rule out overlong forms, surrogates, and code points past U+10FFFF. */
function utf8Sequence(bytes: Uint8Array, at: number, end: number): number {
  const first = bytes[at];
  const after = at + (first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4);
  if (first < 0xc2 || first > 0xf4 || after > end) return INVALID;
  const low = first === 0xe0 ? 0xa0 : first === 0xf0 ? 0x90 : 0x80;
  const high = first === 0xed ? 0x9f : first === 0xf4 ? 0x8f : 0xbf;
  if (bytes[at + 1] < low || bytes[at + 1] > high) return INVALID;
  for (let i = at + 2; i < after; i++) if ((bytes[i] & 0xc0) !== 0x80) return INVALID;
  return after;
}

/** Undefined if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Text as it is, nothing for undefined, and any other value as JSON. */
export function asText(value: unknown): string {
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
}

/** Whether the value is an object or an array. */
export function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return isContainer(value) && !Array.isArray(value);
}
