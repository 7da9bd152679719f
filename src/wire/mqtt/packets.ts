/** Every packet but the hot ones, through mqtt-packet. */
import { generate, type Packet, parser, writeToStream } from 'mqtt-packet';
import { ownedCopy } from '../../base/bytes.ts';
import { malformed, type Version, type Violation } from './protocol.ts';

writeToStream.cacheNumbers = false; // The cache takes 10 MB.

/** Parses one whole packet. The result owns its bytes. */
export function parsePacket(bytes: Buffer, start: number, end: number, version: Version): Packet | Violation {
  let result: Packet | Violation | undefined;
  const oneShot = parser({ protocolVersion: version });
  oneShot.on('packet', (packet) => (result ??= packet));
  oneShot.on('error', (error) => (result ??= malformed(error.message)));
  try {
    oneShot.parse(ownedCopy(bytes, start, end));
  } catch {
    // Falls through to the refusal below: a peer's bytes must never stop the gateway.
  }
  return result ?? malformed('it cannot be parsed');
}

export function encodePacket(packet: Packet, version: Version): Buffer {
  return generate(packet, { protocolVersion: version });
}
