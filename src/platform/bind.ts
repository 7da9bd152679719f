import { once } from 'node:events';
import { isIP, type Server } from 'node:net';

export type Address = { host: string; port: number } | { path: string };

const BACKLOG = 1024;
const UNIX = -1;

/** What `listen` ends by calling. Node keeps the name for the programs that use it. */
interface Direct {
  _listen2?(address: string, port: number, family: number, backlog: number): void;
  /** What `address()` returns for a Unix socket. */
  _pipeName?: string;
}

/**
 * Has the server listen, or rejects with the system's error. `listen` itself would first load Node's cluster,
 * child_process, dgram and dns modules, which a gateway has no use for and which stay in memory; so it is only the fallback.
 */
export async function bind(server: Server, address: Address): Promise<void> {
  const direct = server as Direct;
  const family = 'path' in address ? UNIX : isIP(address.host);
  if (direct._listen2 === undefined || family === 0) server.listen({ ...address, backlog: BACKLOG });
  else if ('path' in address) direct._listen2((direct._pipeName = address.path), UNIX, UNIX, BACKLOG);
  else direct._listen2(address.host, address.port, family, BACKLOG);
  await once(server, 'listening');
}
