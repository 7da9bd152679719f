import * as v from 'valibot';
import { MAX_MESSAGE_BYTES } from '../../base/limits.ts';
import { duration, flag, integer, list, parseDuration, setting, size, table } from '../../base/settings.ts';

/** Seconds, as MQTT counts them, or a time with its unit. */
const keepAlive = setting('a number of seconds up to 65535, or a time such as "60s"', (input) => {
  const seconds = /^[+-]?\d+$/.test(String(input).trim()) ? Number(input) : (parseDuration(input) ?? NaN) / 1000;
  return Number.isInteger(seconds) && seconds <= 0xffff ? Math.max(0, seconds) : undefined;
});

/** The `[mqtt]` table. */
export const mqttSchema = table({
  versions: v.optional(v.pipe(list(integer(3, 5)), v.nonEmpty('must have at least one of 3, 4 and 5')), [3, 4, 5]),
  maximum_qos: v.optional(integer(0, 2), 2),
  retain_available: v.optional(flag, true),
  wildcard_subscription_available: v.optional(flag, true),
  subscription_identifier_available: v.optional(flag, true),
  shared_subscription_available: v.optional(flag, true),
  /** In seconds; zero for none. */
  server_keep_alive: v.optional(keepAlive, 0),
  /** By default `limits.packet_size`. */
  maximum_packet_size: v.optional(size(16, MAX_MESSAGE_BYTES)),
  receive_maximum: v.optional(integer(1, 0xffff), 1024),
  topic_alias_maximum: v.optional(integer(0, 0xffff), 64),
  maximum_sessions: v.optional(integer(0, 1_000_000), 10_000),
  maximum_session_expiry: v.optional(duration),
  sys_interval: v.optional(duration, '10s'),
});

export type MqttConfig = v.InferOutput<typeof mqttSchema>;
