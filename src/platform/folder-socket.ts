/** Unix sockets in the data folder. Only the folder's user and group can connect. */
import { once } from 'node:events';
import { chmodSync, closeSync, openSync, rmSync } from 'node:fs';
import { connect, type Server, type Socket } from 'node:net';
import { bind } from './server.ts';

/** Node silently cuts a long socket path, so a socket is reached through a descriptor of its folder. */
function socketPath(folderFd: number, name: string): string {
  return `/proc/self/fd/${folderFd}/${name}`;
}

/** Has the server listen, in place of any socket that is there. Returns the function that closes it. */
export async function bindInFolder(server: Server, folder: string, name: string): Promise<() => void> {
  const folderFd = openSync(folder, 'r');
  const path = socketPath(folderFd, name);
  const close = (): void => {
    server.close();
    closeSync(folderFd);
  };
  const mask = process.umask(0o007);
  try {
    rmSync(path, { force: true });
    await bind(server, { path });
    chmodSync(path, 0o660);
  } catch (error) {
    close();
    throw error;
  } finally {
    process.umask(mask);
  }
  return close;
}

export async function connectInFolder(folder: string, name: string): Promise<Socket> {
  const folderFd = openSync(folder, 'r');
  const socket = connect(socketPath(folderFd, name));
  socket.on('error', () => {});
  await once(socket, 'connect').finally(() => closeSync(folderFd));
  return socket;
}

export function isListening(folder: string, name: string): Promise<boolean> {
  return connectInFolder(folder, name).then(
    (socket) => Boolean(socket.destroy()),
    () => false,
  );
}
