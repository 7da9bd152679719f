import * as v from 'valibot';
import { type FileSettings, flag, keyword, list, type Setting, setting, size, table, text } from '../base/settings.ts';
import type { Address } from '../platform/bind.ts';
import { parseAddress, type ServerTls } from '../platform/server.ts';

/** Each protocol, and the keys that it takes beside those that all do. */
const PROTOCOL_KEYS = {
  mqtt: [],
  'mqtt-ws': ['origins', 'hosts'],
  http: ['origins', 'hosts'],
  forward: ['layout', 'user'],
  'forward-ws': ['layout', 'user', 'origins', 'hosts'],
  zbus: ['dialect', 'origins', 'hosts'],
  basic: ['user', 'read_size'],
  textline: ['user', 'read_size'],
  'http-stream': ['user', 'read_size', 'chunked', 'origins', 'hosts'],
  smtp: ['user', 'read_size'],
  irc: ['user', 'read_size'],
} as const;

export type Protocol = keyof typeof PROTOCOL_KEYS;

/** A `[[listener]]` table. */
export interface ListenerConfig {
  protocol: Protocol;
  bind: Address[];
  tls?: ServerTls;
  allow_anonymous?: boolean;
  /** Web pages that may reach the listener, and names that it answers to beside this machine's own. */
  origins?: string[];
  hosts?: string[];
  /** Whose rights a client has, where the protocol has no login. */
  user?: string;
  layout?: 'v1' | 'v2' | 'v3';
  dialect?: '0.11';
  read_size?: number;
  chunked?: boolean;
}

function misplacedKey(listener: ListenerConfig): string | undefined {
  const own: readonly string[] = PROTOCOL_KEYS[listener.protocol];
  return Object.values(PROTOCOL_KEYS)
    .flat()
    .find((key) => key in listener && !own.includes(key));
}

export function listenerSchema(files: FileSettings): Setting<ListenerConfig> {
  const address = setting(
    'an address such as "127.0.0.1:1883", "[::]:1883" or "unix:/run/ferrule/mqtt.sock"',
    (input) => {
      const parsed = parseAddress(String(input));
      return parsed !== undefined && 'path' in parsed ? { path: v.parse(files.path, parsed.path) } : parsed;
    },
  );
  const listener: Setting<ListenerConfig> = table({
    protocol: v.optional(keyword(Object.keys(PROTOCOL_KEYS) as Protocol[]), 'mqtt'),
    bind: v.pipe(list(address), v.nonEmpty('must have at least one address')),
    tls: v.optional(table({ cert: files.contents, key: files.contents, ca: v.optional(files.contents) })),
    allow_anonymous: v.optional(flag),
    origins: v.optional(list(text)),
    hosts: v.optional(list(text)),
    user: v.optional(text),
    layout: v.optional(keyword(['v1', 'v2', 'v3'])),
    dialect: v.optional(keyword(['0.11'])),
    read_size: v.optional(size(1, 2 ** 20)),
    chunked: v.optional(flag),
  });
  return v.pipe(
    listener,
    v.check(
      (config) => misplacedKey(config) === undefined,
      ({ input }) => `has the key ${misplacedKey(input)}, which means nothing to ${input.protocol}. Remove it`,
    ),
  );
}
