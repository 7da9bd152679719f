import type { Peer } from './peer.ts';

/** The forward peers of all transports, by id. One is listed for as long as its link holds the name in the core. */
export class Directory extends Map<string, Peer> {}
