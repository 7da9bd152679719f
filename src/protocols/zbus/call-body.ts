import { parseJson } from './fields.ts';

/** An argument as someone typed it: JSON if it can be read as JSON, and text if not. */
export function asJson(text: string): string {
  return parseJson(text) === undefined ? JSON.stringify(text) : text;
}

/** `params` are JSON already, and go in as they are, so that a long number keeps all its digits. */
export function callBody(method: string, params: readonly string[], module?: string): Buffer {
  return Buffer.from(`${JSON.stringify({ module, method }).slice(0, -1)},"params":[${params.join(',')}]}`);
}
