import { isUtf8 } from 'node:buffer';
import { NO_BYTES } from '../../base/bytes.ts';
import type { Message } from '../../base/message.ts';
import { topicProblem } from '../../base/topic.ts';
import { malformed, PROTOCOL_ERROR, readVarint, TOPIC_ALIAS_INVALID, varintBytes, Violation } from './protocol.ts';

export const PAYLOAD_FORMAT = 0x01;
export const MESSAGE_EXPIRY = 0x02;
export const CONTENT_TYPE = 0x03;
export const RESPONSE_TOPIC = 0x08;
export const CORRELATION_DATA = 0x09;
export const SUBSCRIPTION_IDENTIFIER = 0x0b;
export const TOPIC_ALIAS = 0x23;
export const USER_PROPERTY = 0x26;

/** The properties of a PUBLISH that belong to one connection, and do not travel with the message. */
export interface HopProperties {
  topicAlias: number;
  hasSubscriptionIdentifier: boolean;
}

/** The index after the length-prefixed bytes at `at`; past `end` if they do not fit. */
function afterBinary(bytes: Buffer, at: number, end: number): number {
  return at + 2 > end ? Infinity : at + 2 + bytes.readUInt16BE(at);
}

/** As `afterBinary`, and they must be UTF-8 with no null [MQTT-1.5.4-1] [MQTT-1.5.4-2]. */
function afterString(bytes: Buffer, at: number, end: number): number {
  const after = afterBinary(bytes, at, end);
  const text = after <= end ? bytes.subarray(at + 2, after) : undefined;
  return text !== undefined && isUtf8(text) && !text.includes(0) ? after : Infinity;
}

/** The index after the value of property `id`; past `end` if it is not well formed, or not one that PUBLISH has. */
function afterValue(id: number, bytes: Buffer, at: number, end: number): number {
  if (id === PAYLOAD_FORMAT) return at + 1;
  if (id === TOPIC_ALIAS) return at + 2;
  if (id === MESSAGE_EXPIRY) return at + 4;
  if (id === CORRELATION_DATA) return afterBinary(bytes, at, end);
  if (id === CONTENT_TYPE || id === RESPONSE_TOPIC) return afterString(bytes, at, end);
  if (id === USER_PROPERTY) return afterString(bytes, afterString(bytes, at, end), end);
  const identifier = id === SUBSCRIPTION_IDENTIFIER ? readVarint(bytes, at, end) : -1;
  return identifier < 0 ? Infinity : at + varintBytes(identifier);
}

/** Checks the properties in `bytes[start..end)`, and sorts them into the message's and the connection's. */
export function readPublishProperties(
  bytes: Buffer,
  start: number,
  end: number,
  message: Message,
  hop: HopProperties,
): Violation | undefined {
  const seen = new Set<number>();
  const kept: Buffer[] = [];
  for (let at = start, after; at < end; at = after) {
    const id = bytes[at];
    const name = `property 0x${id.toString(16)}`;
    after = afterValue(id, bytes, at + 1, end);
    if (after > end) return malformed(`${name} is not well formed, or does not belong in a PUBLISH`);
    if (seen.has(id)) return new Violation(PROTOCOL_ERROR, `${name} is given twice`);
    if (id !== USER_PROPERTY && id !== SUBSCRIPTION_IDENTIFIER) seen.add(id);

    if (id === PAYLOAD_FORMAT && bytes[at + 1] > 1)
      return new Violation(PROTOCOL_ERROR, 'the payload format is not 0 or 1');
    const problem = id === RESPONSE_TOPIC ? topicProblem(bytes.toString('utf8', at + 3, after)) : undefined;
    if (problem !== undefined) return new Violation(PROTOCOL_ERROR, `the response topic ${problem}`); // [MQTT-3.3.2-14]

    if (id === MESSAGE_EXPIRY) message.expirySeconds = bytes.readUInt32BE(at + 1);
    else if (id === SUBSCRIPTION_IDENTIFIER) hop.hasSubscriptionIdentifier = true;
    else if (id !== TOPIC_ALIAS) kept.push(bytes.subarray(at, after));
    else if ((hop.topicAlias = bytes.readUInt16BE(at + 1)) === 0)
      return new Violation(TOPIC_ALIAS_INVALID, 'topic alias 0');
  }
  message.properties = kept.length > 1 ? Buffer.concat(kept) : (kept[0] ?? NO_BYTES);
  return undefined;
}

/** The value of one of a message's string or binary properties, such as its correlation data. A view. */
export function findProperty(properties: Buffer, wanted: number): Buffer | undefined {
  for (let at = 0, after; at < properties.length; at = after) {
    after = afterValue(properties[at], properties, at + 1, properties.length);
    if (properties[at] === wanted) return properties.subarray(at + 3, after);
  }
  return undefined;
}

/** A string or binary property, of at most 65,535 bytes, as `Message.properties` holds it. */
export function encodeProperty(id: number, value: Buffer): Buffer {
  return Buffer.concat([Buffer.of(id, value.length >> 8, value.length & 255), value]);
}
