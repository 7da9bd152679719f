/**
 * Each way in which a client's packet can break the specifications, with the MQTT 5 reason code that it earns. A clause is
 * MQTT 5's unless it says 3.1.1; a bare section has no numbered statement.
 */
import { bytesOf, packet, prefixed, properties, u16, u32 } from '../support/packets.ts';

const MALFORMED = 0x81;
const PROTOCOL = 0x82;
const ALL = [3, 4, 5];
const OLD = [3, 4];

const BAD_TEXTS = [
  ['MQTT-1.5.4-1', 'a byte that is not UTF-8', prefixed(0x61, 0xff)],
  ['MQTT-1.5.4-1', 'a surrogate', prefixed(0xed, 0xa0, 0x80)],
  ['MQTT-1.5.4-1', 'an overlong character', prefixed(0xc0, 0xaf)],
  ['MQTT-1.5.4-1', 'half a character', prefixed(0xe2, 0x82)],
  ['MQTT-1.5.4-2', 'a null', prefixed(0x61, 0)],
];

/** The properties, in a version that has any. */
const props = (version, ...parts) => (version === 5 ? properties(parts) : []);
const header = (version) => (version === 3 ? ['MQIsdp', 3] : ['MQTT', version]);
const connect = (version, flags, ownProperties, ...payload) =>
  packet(0x10, header(version), flags, u16(0), props(version, ownProperties), payload);
const connectWith = (...parts) => connect(5, 2, parts, 'c');
const willWith = (...parts) => connect(5, 6, [], 'c', properties(parts), 'w', 'bye');
const publishWith = (...parts) => packet(0x30, 't', properties(parts));
const subscribe = (version, ...payload) => packet(0x82, u16(1), props(version), payload);

/** Each is [clause, what, versions, bytes or a function from the version to them, code]. These come first on a connection. */
export const BAD_CONNECTS = [
  [
    'MQTT-2.1.3-1',
    'flags in the fixed header',
    ALL,
    (v) => bytesOf(0x11, connect(v, 2, [], 'c').subarray(1)),
    MALFORMED,
  ],
  ['MQTT-3.1.2-3', 'the reserved flag', ALL, (v) => connect(v, 3, [], 'c'), MALFORMED],
  ['MQTT-3.1.2-11', 'a will QoS without a will', ALL, (v) => connect(v, 0x0a, [], 'c'), MALFORMED],
  ['MQTT-3.1.2-12', 'will QoS 3', ALL, (v) => connect(v, 0x1e, [], 'c', props(v), 'w', 'x'), MALFORMED],
  ['MQTT-3.1.2-13', 'will retain without a will', ALL, (v) => connect(v, 0x22, [], 'c'), MALFORMED],
  ['MQTT-3.1.2-9', 'a will flag without a will', ALL, (v) => connect(v, 6, [], 'c'), MALFORMED],
  ['MQTT-3.1.2-16', 'a user name without its flag', ALL, (v) => connect(v, 2, [], 'c', 'ann'), MALFORMED],
  ['MQTT-3.1.2-17', 'a user name flag without one', [4, 5], (v) => connect(v, 0x82, [], 'c'), MALFORMED],
  ['MQTT-3.1.2-18', 'a password without its flag', ALL, (v) => connect(v, 0x82, [], 'c', 'ann', 'pw'), MALFORMED],
  ['MQTT-3.1.2-19', 'a password flag without one', [4, 5], (v) => connect(v, 0xc2, [], 'c', 'ann'), MALFORMED],
  ['MQTT-3.1.2-22 of 3.1.1', 'a password without a user name', OLD, (v) => connect(v, 0x42, [], 'c', 'pw'), MALFORMED],
  ['MQTT-3.1.3-3', 'no client id', ALL, (v) => connect(v, 2, []), MALFORMED],
  ['MQTT-3.1.3-1', 'a client id longer than the packet', ALL, (v) => connect(v, 2, [], u16(9), 0x61), MALFORMED],
  ['MQTT-4.7.3-1', 'an empty will topic', ALL, (v) => connect(v, 6, [], 'c', props(v), '', 'x'), PROTOCOL],
  ['MQTT-4.7.0-1', 'a wildcard in the will topic', ALL, (v) => connect(v, 6, [], 'c', props(v), 'w/#', 'x'), 0x90],
  ...BAD_TEXTS.flatMap(([clause, what, text]) => [
    [clause, `${what} in the client id`, ALL, (v) => connect(v, 2, [], text), MALFORMED],
    [clause, `${what} in the will topic`, ALL, (v) => connect(v, 6, [], 'c', props(v), text, 'x'), MALFORMED],
    [clause, `${what} in the user name`, ALL, (v) => connect(v, 0x82, [], 'c', text), MALFORMED],
    [clause, `${what} in a user property`, [5], connectWith(0x26, 'k', text), MALFORMED],
  ]),
  ...[
    ['3.1.2.11.2', 'session expiry', [0x11, u32(0)]],
    ['3.1.2.11.3', 'receive maximum', [0x21, u16(1)]],
    ['3.1.2.11.4', 'maximum packet size', [0x27, u32(999)]],
    ['3.1.2.11.5', 'topic alias maximum', [0x22, u16(0)]],
    ['3.1.2.11.6', 'request response information', [0x19, 0]],
    ['3.1.2.11.7', 'request problem information', [0x17, 1]],
    ['3.1.2.11.9', 'authentication method', [0x15, 'm']],
  ].map(([clause, what, property]) => [clause, `${what} twice`, [5], connectWith(property, property), PROTOCOL]),
  ['3.1.2.11.10', 'authentication data twice', [5], connectWith(0x15, 'm', 0x16, 'd', 0x16, 'd'), PROTOCOL],
  ['3.1.2.11.10', 'authentication data without a method', [5], connectWith(0x16, 'd'), PROTOCOL],
  ['3.1.2.11.3', 'receive maximum 0', [5], connectWith(0x21, u16(0)), PROTOCOL],
  ['3.1.2.11.4', 'maximum packet size 0', [5], connectWith(0x27, u32(0)), PROTOCOL],
  ['3.1.2.11.6', 'request response information 2', [5], connectWith(0x19, 2), PROTOCOL],
  ['3.1.2.11.7', 'request problem information 2', [5], connectWith(0x17, 2), PROTOCOL],
  ['2.2.2.2', "a PUBLISH's property", [5], connectWith(0x23, u16(1)), MALFORMED],
  ['2.2.2.2', 'an unknown property', [5], connectWith(0x7f, 0), MALFORMED],
  ['2.2.2.2', 'a property cut short', [5], connectWith(0x11, u16(0)), MALFORMED],
  ['2.2.2.2', 'a topic alias in a will', [5], willWith(0x23, u16(1)), MALFORMED],
  ['3.1.3.2.2', 'will delay twice', [5], willWith(0x18, u32(1), 0x18, u32(1)), PROTOCOL],
  ['3.1.3.2.3', 'payload format 2 in a will', [5], willWith(0x01, 2), PROTOCOL],
  ['3.1.3.2.5', 'content type twice in a will', [5], willWith(0x03, 'a', 0x03, 'a'), PROTOCOL],
  ['MQTT-3.3.2-14', "a wildcard in a will's response topic", [5], willWith(0x08, 'r/+'), PROTOCOL],
  ['MQTT-4.12.0-1', 'an unknown authentication method', [5], connectWith(0x15, 'KERBEROS'), 0x8c],
];

const ACKS = [
  ['PUBACK', 0x40],
  ['PUBREC', 0x50],
  ['PUBREL', 0x62],
  ['PUBCOMP', 0x70],
];

/** These follow a CONNECT that was accepted. */
export const BAD_PACKETS = [
  ['MQTT-3.1.0-2', 'a second CONNECT', ALL, (v) => connect(v, 2, [], 'c'), PROTOCOL],
  ['2.1.2', 'packet type 0', ALL, packet(0x00), MALFORMED],
  ['2.2.1 of 3.1.1', 'packet type 15', OLD, packet(0xf0), MALFORMED],
  ['2.1.2', 'a CONNACK', ALL, (v) => packet(0x20, 0, 0, props(v)), PROTOCOL],
  ['2.1.2', 'a SUBACK', ALL, (v) => packet(0x90, u16(1), props(v), 0), PROTOCOL],
  ['2.1.2', 'an UNSUBACK', ALL, packet(0xb0, u16(1)), PROTOCOL],
  ['2.1.2', 'a PINGRESP', ALL, packet(0xd0), PROTOCOL],
  ['1.5.5', 'a length of five bytes', ALL, bytesOf(0x30, 0xff, 0xff, 0xff, 0xff, 0x01), MALFORMED],
  ['MQTT-1.5.5-1', 'a length that is not in its shortest form', [5], bytesOf(0xc0, 0x80, 0x00), MALFORMED],
  ['MQTT-3.2.2-15', 'a packet that claims 256 MB', ALL, bytesOf(0x30, 0xff, 0xff, 0xff, 0x7f), 0x95],

  ['MQTT-3.3.1-4', 'QoS 3', ALL, (v) => packet(0x36, 't', u16(1), props(v)), MALFORMED],
  ['MQTT-3.3.1-2', 'DUP at QoS 0', ALL, (v) => packet(0x38, 't', props(v)), MALFORMED],
  ['MQTT-2.2.1-3', 'a PUBLISH with packet id 0', ALL, (v) => packet(0x32, 't', u16(0), props(v)), PROTOCOL],
  ['MQTT-3.3.2-1', 'a PUBLISH with no topic', ALL, packet(0x30), MALFORMED],
  ['MQTT-3.3.2-1', 'a topic longer than its packet', ALL, packet(0x30, u16(5), 0x61), MALFORMED],
  ['3.3.2.2', 'a PUBLISH that ends in its packet id', ALL, packet(0x32, 't', 1), MALFORMED],
  ['MQTT-4.7.3-1', 'an empty topic', ALL, (v) => packet(0x30, '', props(v)), PROTOCOL],
  ['MQTT-3.3.2-2', '+ in a topic', ALL, (v) => packet(0x30, 'a/+', props(v)), 0x90],
  ['MQTT-3.3.2-2', '# in a topic', ALL, (v) => packet(0x30, '#', props(v)), 0x90],
  ['MQTT-2.2.2-1', 'a PUBLISH with no property length', [5], packet(0x30, 't'), MALFORMED],
  ['2.2.2.1', 'properties longer than their packet', [5], packet(0x30, 't', 9, 0x01, 1), MALFORMED],
  ['MQTT-1.5.5-1', 'a property length not in its shortest form', [5], packet(0x30, 't', 0x80, 0x00), MALFORMED],
  ['2.2.2.2', "a CONNECT's property in a PUBLISH", [5], publishWith(0x11, u32(1)), MALFORMED],
  ['2.2.2.2', 'will delay in a PUBLISH', [5], publishWith(0x18, u32(1)), MALFORMED],
  ['MQTT-1.5.7-1', 'half a user property', [5], publishWith(0x26, 'k'), MALFORMED],
  ['3.3.2.3.2', 'payload format 2', [5], publishWith(0x01, 2), PROTOCOL],
  ['MQTT-3.3.2-8', 'topic alias 0', [5], publishWith(0x23, u16(0)), 0x94],
  ['MQTT-3.3.2-9', 'a topic alias above the maximum', [5], publishWith(0x23, u16(65)), 0x94],
  ['3.3.4', 'a topic alias that was never set', [5], packet(0x30, '', properties(0x23, u16(1))), PROTOCOL],
  ['MQTT-3.3.2-14', 'a wildcard in a response topic', [5], publishWith(0x08, 'r/#'), PROTOCOL],
  ['MQTT-3.3.4-6', 'a subscription identifier from a client', [5], publishWith(0x0b, 1), PROTOCOL],
  ...[
    ['3.3.2.3.2', 'payload format', [0x01, 0]],
    ['3.3.2.3.3', 'message expiry', [0x02, u32(0)]],
    ['3.3.2.3.4', 'topic alias', [0x23, u16(1)]],
    ['3.3.2.3.5', 'response topic', [0x08, 'r']],
    ['3.3.2.3.6', 'correlation data', [0x09, '']],
    ['3.3.2.3.9', 'content type', [0x03, '']],
  ].map(([clause, what, property]) => [clause, `${what} twice`, [5], publishWith(property, property), PROTOCOL]),
  ...BAD_TEXTS.flatMap(([clause, what, text]) => [
    [clause, `${what} in a topic`, ALL, (v) => packet(0x30, text, props(v)), MALFORMED],
    [clause, `${what} in a content type`, [5], publishWith(0x03, text), MALFORMED],
    [clause, `${what} in a filter`, ALL, (v) => subscribe(v, text, 0), MALFORMED],
    [clause, `${what} in a filter to remove`, ALL, (v) => packet(0xa2, u16(1), props(v), text), MALFORMED],
    [clause, `${what} in a reason string`, [5], packet(0xe0, 0, properties(0x1f, text)), MALFORMED],
  ]),

  ...ACKS.flatMap(([name, first]) => [
    ['MQTT-2.1.3-1', `a ${name} with the wrong flags`, ALL, packet(first ^ 2, u16(1)), MALFORMED],
    ['MQTT-2.2.1-5', `a ${name} with packet id 0`, ALL, packet(first, u16(0)), PROTOCOL],
    ['2.2.1', `a ${name} cut short`, ALL, packet(first, 1), MALFORMED],
    ['3.4.1 of 3.1.1', `a ${name} with a reason code`, OLD, packet(first, u16(1), 0), MALFORMED],
    ['MQTT-3.4.2-1', `a ${name} with another packet's reason code`, [5], packet(first, u16(1), 0x8e), PROTOCOL],
    ['2.2.2.2', `a ${name} with a content type`, [5], packet(first, u16(1), 0, properties(0x03, 'a')), MALFORMED],
    [
      '3.4.2.2.2',
      `a ${name} with two reasons`,
      [5],
      packet(first, u16(1), 0, properties(0x1f, '', 0x1f, '')),
      PROTOCOL,
    ],
    ['3.4.3', `a ${name} with a payload`, [5], packet(first, u16(1), 0, 0, 0), MALFORMED],
  ]),

  ['MQTT-3.8.1-1', 'a SUBSCRIBE with the wrong flags', ALL, (v) => packet(0x80, u16(1), props(v), 't', 0), MALFORMED],
  ['MQTT-3.8.1-1', 'a SUBSCRIBE with DUP', [4, 5], (v) => packet(0x8a, u16(1), props(v), 't', 0), MALFORMED],
  ['MQTT-2.2.1-3', 'a SUBSCRIBE with packet id 0', ALL, (v) => packet(0x82, u16(0), props(v), 't', 0), PROTOCOL],
  ['MQTT-3.8.3-2', 'a SUBSCRIBE with no filter', ALL, (v) => subscribe(v), PROTOCOL],
  ['3.8.3', 'a filter with no options', ALL, (v) => subscribe(v, 't'), MALFORMED],
  ['MQTT-3.8.3-5', 'reserved subscription options', ALL, (v) => subscribe(v, 't', 0x40), MALFORMED],
  ['MQTT-3-8.3-4 of 3.1.1', "MQTT 5's subscription options", OLD, (v) => subscribe(v, 't', 0x04), MALFORMED],
  ['3.8.3.1', 'a subscription at QoS 3', ALL, (v) => subscribe(v, 't', 3), PROTOCOL],
  ['3.8.3.1', 'retain handling 3', [5], subscribe(5, 't', 0x30), PROTOCOL],
  ['MQTT-3.8.3-4', 'No Local on a shared subscription', [5], subscribe(5, '$share/g/t', 4), PROTOCOL],
  ['3.8.2.1.2', 'subscription identifier 0', [5], packet(0x82, u16(1), properties(0x0b, 0), 't', 0), PROTOCOL],
  [
    '3.8.2.1.2',
    'two subscription identifiers',
    [5],
    packet(0x82, u16(1), properties(0x0b, 1, 0x0b, 2), 't', 0),
    PROTOCOL,
  ],
  ...[
    ['MQTT-4.7.3-1', ''],
    ['MQTT-4.7.1-1', 'a/#/b'],
    ['MQTT-4.7.1-1', 'a#'],
    ['MQTT-4.7.1-2', 'a+'],
    ['MQTT-4.7.1-2', '+a/b'],
    ['MQTT-4.8.2-1', '$share//t'],
    ['MQTT-4.8.2-2', '$share/g'],
    ['MQTT-4.8.2-2', '$share/+/t'],
  ].flatMap(([clause, filter]) => [
    [clause, `subscribing to "${filter}"`, ALL, (v) => subscribe(v, 'good', 0, filter, 0), MALFORMED],
    [clause, `unsubscribing from "${filter}"`, ALL, (v) => packet(0xa2, u16(1), props(v), filter), MALFORMED],
  ]),
  ['MQTT-3.10.1-1', 'an UNSUBSCRIBE with the wrong flags', ALL, (v) => packet(0xa0, u16(1), props(v), 't'), MALFORMED],
  ['MQTT-2.2.1-3', 'an UNSUBSCRIBE with packet id 0', ALL, (v) => packet(0xa2, u16(0), props(v), 't'), PROTOCOL],
  ['MQTT-3.10.3-2', 'an UNSUBSCRIBE with no filter', ALL, (v) => packet(0xa2, u16(1), props(v)), PROTOCOL],
  ['2.2.2.2', 'an UNSUBSCRIBE with an identifier', [5], packet(0xa2, u16(1), properties(0x0b, 1), 't'), MALFORMED],

  ['MQTT-2.1.3-1', 'a PINGREQ with flags', ALL, packet(0xc1), MALFORMED],
  ['3.12.3', 'a PINGREQ with a payload', ALL, packet(0xc0, 0), MALFORMED],
  ['MQTT-3.14.1-1', 'a DISCONNECT with flags', ALL, packet(0xe1), MALFORMED],
  ['3.14.2 of 3.1.1', 'a DISCONNECT with a reason code', OLD, packet(0xe0, 0), MALFORMED],
  ['MQTT-3.14.2-1', "a DISCONNECT with a server's reason code", [5], packet(0xe0, 0x8b), PROTOCOL],
  ['3.14.2.2.2', 'a session expiry after none in CONNECT', [5], packet(0xe0, 0, properties(0x11, u32(5))), PROTOCOL],
  ['3.14.2.2.2', 'session expiry twice', [5], packet(0xe0, 0, properties(0x11, u32(0), 0x11, u32(0))), PROTOCOL],
  ['MQTT-3.15.1-1', 'an AUTH with flags', [5], packet(0xf1, 0x19, properties(0x15, 'm')), MALFORMED],
  ['MQTT-3.15.2-1', "an AUTH with a server's reason code", [5], packet(0xf0, 0, properties(0x15, 'm')), PROTOCOL],
  ['MQTT-4.12.0-7', 'an AUTH after a CONNECT with no method', [5], packet(0xf0, 0x19, properties(0x15, 'm')), PROTOCOL],
];

/** First packets that are refused before a version is agreed, and all that is sent back. */
export const BAD_OPENINGS = [
  ['MQTT-3.1.0-1', 'a PINGREQ', packet(0xc0), bytesOf()],
  ['MQTT-3.1.0-1', 'an HTTP request', Buffer.from('GET / HTTP/1.1\r\n\r\n'), bytesOf()],
  ['MQTT-3.1.2-1', 'another protocol name', packet(0x10, 'MQTX', 4, 2, u16(0), 'c'), bytesOf()],
  ['MQTT-3.1.2-2', 'level 6', packet(0x10, 'MQTT', 6, 2, u16(0), 0, 'c'), packet(0x20, 0, 1)],
  ['MQTT-3.1.2-2', 'level 3 named MQTT', packet(0x10, 'MQTT', 3, 2, u16(0), 'c'), packet(0x20, 0, 1)],
  ['MQTT-3.1.2-2', 'level 4 named MQIsdp', packet(0x10, 'MQIsdp', 4, 2, u16(0), 'c'), packet(0x20, 0, 1)],
  ['MQTT-3.1.3-8 of 3.1.1', 'no client id for a stored session', connect(4, 0, [], ''), packet(0x20, 0, 2)],
  ['3.1 of 3.1', 'no client id in MQTT 3.1', connect(3, 2, [], ''), packet(0x20, 0, 2)],
];

/** Packets that look odd and are legal, with the packet that answers each: [clause, what, versions, bytes, answer]. */
export const ODD_PACKETS = [
  ['MQTT-1.5.4-3', 'a byte order mark in a topic', ALL, (v) => packet(0x32, '\uFEFFt', u16(1), props(v)), 'puback'],
  ['MQTT-1.5.4-1', 'U+FFFD in a topic', ALL, (v) => packet(0x32, '\uFFFD', u16(1), props(v)), 'puback'],
  ['4.7.3', 'a topic of one slash', ALL, (v) => packet(0x32, '/', u16(1), props(v)), 'puback'],
  [
    '3.3.2.3.7',
    'a user property twice',
    [5],
    packet(0x32, 't', u16(1), properties(0x26, '', '', 0x26, '', '')),
    'puback',
  ],
  ['3.8 of 3.1', 'a SUBSCRIBE with DUP', [3], packet(0x8a, u16(1), 't', 1), 'suback'],
  ['MQTT-3.10.4-5', 'removing what was never subscribed', ALL, (v) => packet(0xa2, u16(1), props(v), 't'), 'unsuback'],
  ['MQTT-4.3.3-11', 'a PUBREL for nothing', ALL, packet(0x62, u16(7)), 'pubcomp'],
  ['3.6.2.1', 'a PUBREC for nothing', ALL, packet(0x50, u16(7)), 'pubrel'],
  ['3.4.2.1', 'a PUBACK for nothing, spelled out', [5], bytesOf(packet(0x40, u16(7), 0, 0), packet(0xc0)), 'pingresp'],
];

export const bytesFor = (bytes, version) => (typeof bytes === 'function' ? bytes(version) : bytes);
