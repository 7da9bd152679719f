import type { IncomingMessage } from 'node:http';
import { DENIALS, type Identity } from '../../core/access.ts';
import { doorOf } from '../../protocols/door.ts';
import type { ListenerContext } from '../../protocols/listener.ts';
import { Refused } from '../refused.ts';

function basicCredentials(header: string): { user: string; password: Buffer } {
  const pair = Buffer.from(/^basic +(\S+)$/i.exec(header)?.[1] ?? '', 'base64');
  const colon = pair.indexOf(':');
  if (colon < 0) throw new Refused(401, 'the Authorization header must hold a Basic user name and password');
  return { user: pair.toString('utf8', 0, colon), password: pair.subarray(colon + 1) };
}

/** Puts a request through the check that every protocol uses. */
export async function identify(context: ListenerContext, { headers, socket }: IncomingMessage): Promise<Identity> {
  const offered = headers.authorization === undefined ? undefined : basicCredentials(headers.authorization);
  const identity = await context.broker.access.logIn({ clientId: '$http', ...doorOf(context, socket), ...offered });
  if (typeof identity === 'string') throw new Refused(identity === 'busy' ? 429 : 401, DENIALS[identity]);
  return identity;
}
