import { lstatSync, rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer, isIPv4, type Server, type Socket } from 'node:net';
import { errorCode } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import { type Address, bind } from './bind.ts';

/** The texts of the files, in PEM. With `ca`, clients need certificates. */
export interface ServerTls {
  cert: string;
  key: string;
  ca?: string;
}

/** `HOST:PORT`, `[IPV6]:PORT` or `unix:PATH`. */
export function parseAddress(text: string): Address | undefined {
  if (text.startsWith('unix:')) return text.length > 5 ? { path: text.slice(5) } : undefined;
  const [, bracketed, host = bracketed, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(text.trim()) ?? [];
  return Number(port) <= 65535 ? { host, port: Number(port) } : undefined;
}

export function showAddress(address: Address): string {
  if ('path' in address) return `unix:${address.path}`;
  return `${address.host.includes(':') ? `[${address.host}]` : address.host}:${address.port}`;
}

/** Whether only this machine can reach it. */
export function isLocal(address: Address): boolean {
  if ('path' in address) return true;
  return isIPv4(address.host) ? address.host.startsWith('127.') : ['localhost', '::1'].includes(address.host);
}

/** Holds all listeners together to the limit on connections. */
export class Admission {
  open = 0;
  refused = 0;

  constructor(
    readonly limits: Limits,
    private readonly logger: Logger,
  ) {}

  admit(socket: Socket): boolean {
    if (this.open >= this.limits.connections) {
      this.refused++;
      const reason = `${this.open} are open, which is limits.connections`;
      this.logger.warn(`refused a connection from ${socket.remoteAddress ?? 'this machine'}: ${reason}`, 'connections');
      return false;
    }
    this.open++;
    socket.once('close', () => this.open--);
    return true;
  }
}

export interface Listening {
  /** With the port that the system picked, if 0 was asked for. */
  readonly address: Address;
  /** For connections from now on; those that are open go on. */
  setTls(tls: ServerTls): void;
  /** Stops accepting, and ends each connection that is still open a moment later. */
  close(): void;
}

export interface ListenOptions {
  address: Address;
  tls: ServerTls | undefined;
  admission: Admission;
  logger: Logger;
  /** Gets each socket unread, and after its TLS handshake. */
  accept: (socket: Socket) => void;
}

const CLOSE_GRACE_MS = 500;

export async function listen({ address, tls, admission, logger, accept }: ListenOptions): Promise<Listening> {
  const tlsOptions = (files: ServerTls): object => ({ ...files, requestCert: files.ca !== undefined });
  const handshakeTimeout = admission.limits.login_timeout;
  const secure = tls && (await import('node:tls')).createServer({ ...tlsOptions(tls), handshakeTimeout }, accept);
  secure?.on('tlsClientError', (error: Error & { reason?: string }, socket) => {
    logger.warn(`${showAddress(address)}: a TLS handshake failed: ${error.reason ?? error.message}`, 'tls handshake');
    socket.destroy();
  });

  const sockets = new Set<Socket>();
  const server = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
    socket.on('error', () => {});
    if (!admission.admit(socket)) return void socket.destroy();
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    if (secure === undefined) accept(socket);
    else secure.emit('connection', socket);
  });
  await takeAddress(server, address);
  server.on('error', (error) => logger.error(`${showAddress(address)}: cannot accept a connection: ${error.message}`));
  return {
    address: 'path' in address ? address : { ...address, port: (server.address() as AddressInfo).port },
    setTls: (files) => secure?.setSecureContext(files),
    close: () => {
      server.close();
      setTimeout(() => sockets.forEach((socket) => socket.destroy()), CLOSE_GRACE_MS).unref();
    },
  };
}

async function takeAddress(server: Server, address: Address): Promise<void> {
  if ('path' in address && Buffer.byteLength(address.path) > 107) throw new Error('the path is longer than 107 bytes');
  try {
    await bind(server, address);
  } catch (error) {
    if (errorCode(error) !== 'EADDRINUSE' || !('path' in address) || !(await isStale(address.path))) throw error;
    rmSync(address.path);
    await bind(server, address);
  }
}

/** Whether the path is a socket that a crash left behind. */
function isStale(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => resolve(!socket.destroy()));
    socket.on('error', (error) => resolve(errorCode(error) === 'ECONNREFUSED' && lstatSync(path).isSocket()));
  });
}
