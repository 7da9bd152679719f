import { pathToFileURL } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { describeError, UserError } from '../../base/errors.ts';
import { quote } from '../../base/logger.ts';
import { type Access, OPEN_ACCESS } from '../../core/access.ts';
import type { Authenticator } from '../../core/auth/authenticator.ts';
import type { AuthConfig } from '../../core/auth/config.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';

async function loadAuthenticator(path: string): Promise<Authenticator> {
  const { importModule } = await import('ferrule:loader');
  const loaded = (await importModule(pathToFileURL(path).href).catch((error: unknown) => {
    throw new UserError(`cannot load auth.module ${path}: ${describeError(error)}`);
  })) as Authenticator & { default?: Authenticator };
  const found = [loaded.default, loaded].find((one) => one?.authenticate !== undefined || one?.onConnect !== undefined);
  if (found === undefined) throw new UserError(`auth.module ${path} exports neither authenticate nor onConnect.`);
  return found;
}

function plainTextWarnings(auth: AuthConfig | undefined): string[] {
  const users = [...(auth?.password_file ?? [])].filter(([, { kind }]) => kind === 'plain').map(([user]) => user);
  if (users.length === 0) return [];
  const whose = quote(users[0]) + (users.length > 1 ? ` and ${users.length - 1} more` : '');
  return [`auth.password_file holds the password of ${whose} in plain text. Run: ferrule passwd --hash-all`];
}

/** The users who were removed, or given another password. */
function changedUsers(before: AuthConfig | undefined, after: AuthConfig | undefined): Set<string> {
  const entries = [...(before?.password_file ?? [])];
  const changed = entries.filter(([user, secret]) => !isDeepStrictEqual(secret, after?.password_file?.get(user)));
  return new Set(changed.map(([user]) => user));
}

async function loadAccess(services: Services, auth: AuthConfig | undefined): Promise<Access> {
  if (auth === undefined) return OPEN_ACCESS;
  const { AccessControl } = await import('../../core/auth/access-control.ts');
  const authenticator = auth.module === undefined ? undefined : await loadAuthenticator(auth.module);
  return new AccessControl(services, auth, authenticator);
}

export function accessFeature(services: Services): Feature {
  const { broker, logger } = services;
  let current: AuthConfig | undefined;
  return {
    prepare: async ({ auth }) => {
      const access = isDeepStrictEqual(auth, current) ? undefined : await loadAccess(services, auth);
      const commit = (): void => {
        if (access === undefined) return;
        broker.access = access;
        broker.revoke(changedUsers(current, auth));
        current = auth;
        for (const warning of plainTextWarnings(auth)) logger.warn(warning);
      };
      return { commit };
    },
    warnings: () => plainTextWarnings(current),
  };
}
