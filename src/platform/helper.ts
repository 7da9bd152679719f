import type { Addons } from './addons.ts';

/** What native/ring exports. A call that fails throws. */
export interface Helper {
  /** Starts the reader thread. `onWake` is called with a port whose ring has something for a sleeping consumer. */
  start(onWake: (port: number) => void): void;
  /** Reads the non-blocking `fd` into the ring whose words these are. Returns the port's number. */
  add(fd: number, ring: Int32Array): number;
  resume(port: number): void;
  /** After this, the descriptor may be closed. */
  remove(port: number): void;
  /** Has the thread call `onWake` with -1, which shows that it is not stuck. */
  ping(): void;

  /** The non-blocking master of a new pseudo-terminal, and the path of its other end. */
  openPty(): { fd: number; path: string };
  /** How often the UART or the kernel's buffer has overflowed, or -1 if the driver does not count. */
  overruns(fd: number): number;
  /** The kernel's bound on the clock's error, which is 16,000,000 until it has been synchronised; -1 if unknown. */
  clockErrorUs(): number;
  /** Drops a file's clean pages from the page cache, if its file system can. */
  evict(fd: number): void;
  /** To a Unix datagram socket, such as systemd's; `@` starts an abstract name. */
  sendDatagram(path: string, text: string): void;
}

/** The helper, unless it cannot be loaded or `FERRULE_NATIVE=0` turns it off. */
export function loadHelper(addons: Addons): Helper | undefined {
  if (process.env.FERRULE_NATIVE === '0') return undefined;
  return addons.load('ring', 'Serial ports are read in TypeScript instead.') as Helper | undefined;
}
