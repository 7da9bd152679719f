import * as v from 'valibot';
import {
  checkedText,
  type FileSettings,
  filter,
  interval,
  list,
  name,
  type Setting,
  table,
  text,
} from '../base/settings.ts';
import { topicProblem } from '../base/topic.ts';

/** An `[[upstream]]` table. */
export interface UpstreamConfig {
  name: string;
  url: string[];
  prefix: string;
  out: string[];
  in: string[];
  client_id?: string;
  username?: string;
  password?: string;
  /** These four hold the text of the file that they name. */
  password_file?: string;
  ca?: string;
  cert?: string;
  key?: string;
  keep_alive: number;
  reconnect_max: number;
}

/** The message leaves the URL out, since it may hold a password. */
const url = v.pipe(
  text,
  v.check(
    (value) => /^mqtts?:\/\/[^/]/i.test(value) && URL.canParse(value),
    'must be a URL such as "mqtts://broker.example.com:8883", starting with mqtt:// or mqtts://',
  ),
);

export function upstreamSchema(files: FileSettings): Setting<UpstreamConfig> {
  return table({
    name: v.optional(name, 'cloud'),
    url: v.pipe(list(url), v.nonEmpty('must have at least one URL')),
    prefix: v.optional(
      checkedText((prefix) => topicProblem(`${prefix}x`)),
      'ferrule/{id}/',
    ),
    out: v.optional(list(filter), ['dev/+/up/#', 'dev/+/status', 'dev/+/result']),
    in: v.optional(list(filter), ['dev/+/down/#']),
    client_id: v.optional(text),
    username: v.optional(text),
    password: v.optional(text),
    password_file: v.optional(files.contents),
    ca: v.optional(files.contents),
    cert: v.optional(files.contents),
    key: v.optional(files.contents),
    keep_alive: v.optional(v.pipe(interval, v.maxValue(65_535_000, 'must be at most 18h')), '60s'),
    reconnect_max: v.optional(interval, '5m'),
  });
}
