/** Who is at the far end of a link. */
export interface Identity {
  readonly clientId: string;
  /** Undefined for an anonymous client. */
  readonly user?: string;
  /** Part of the gateway, or its owner at the control socket: no access rule applies. */
  readonly trusted?: boolean;
}

/** What a client offers at a listener's door. */
export interface Credentials {
  readonly clientId: string;
  readonly user?: string;
  readonly password?: Buffer;
  /** Its network address. */
  readonly address: string;
  /** The listener's setting. */
  readonly allowAnonymous: boolean;
}

/** Why a login was refused. */
export type Denial = 'anonymous' | 'bad-credentials' | 'busy';

/** The one check of who gets in and what they may do, for every protocol. */
export interface Access {
  /** Never rejects. Hashing happens off the event loop. */
  logIn(credentials: Credentials): Promise<Identity | Denial>;
  mayRead(identity: Identity, topic: string): boolean;
  mayWrite(identity: Identity, topic: string): boolean;
  /** False if nothing that the filter matches could ever be read. */
  maySubscribe(identity: Identity, filter: string): boolean;
}

/** The rules where there is no `[auth]` table: nobody has a name, and whoever gets in may do anything. */
export const OPEN_ACCESS: Access = {
  logIn: async ({ clientId, allowAnonymous }) => (allowAnonymous ? { clientId } : 'anonymous'),
  mayRead: () => true,
  mayWrite: () => true,
  maySubscribe: () => true,
};
