import { connect, isIP, type Socket } from 'node:net';
import type { Transport } from './connection.ts';
import { SocketTransport } from './socket-transport.ts';

/** The texts of the files, in PEM. */
export interface ClientTls {
  ca?: string;
  cert?: string;
  key?: string;
}

export interface Destination {
  host: string;
  port: number;
  tls: ClientTls | undefined;
}

const CONNECT_TIMEOUT_MS = 30_000;
/** Node allows each of a host's addresses only 250 ms, which a mobile link often needs more than. */
const PER_ADDRESS_TIMEOUT_MS = 5000;

/** Connects, and over TLS always verifies the certificate. */
export async function dial({ host, port, tls }: Destination): Promise<Transport> {
  const options = { host, port, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: PER_ADDRESS_TIMEOUT_MS };
  const servername = isIP(host) === 0 ? host : undefined;
  const socket: Socket = tls
    ? (await import('node:tls')).connect({ ...options, ...tls, servername, rejectUnauthorized: true })
    : connect(options).pause();
  const timeout = setTimeout(() => socket.destroy(new Error('timed out')), CONNECT_TIMEOUT_MS);
  await new Promise((resolve, reject) =>
    socket.once(tls ? 'secureConnect' : 'connect', resolve).on('error', reject),
  ).finally(() => clearTimeout(timeout));
  return new SocketTransport(socket.setNoDelay());
}
