import type { Socket } from 'node:net';
import type { Door } from '../core/access.ts';
import { certifiedName, peerAddress } from '../platform/socket-transport.ts';
import type { ListenerContext } from './listener.ts';

/** The listener's half of the credentials for `broker.access.logIn`. Call it before a connection starts on the socket. */
export function doorOf({ config, allowAnonymous }: ListenerContext, socket: Socket): Door {
  return { address: peerAddress(socket), allowAnonymous, vouchedUser: certifiedName(socket) ?? config.user };
}
