import { closeSync, constants, openSync } from 'node:fs';
import { promisify } from 'node:util';
import type { Addons } from './addons.ts';

export const OPEN_FLAGS: number = constants.O_RDWR | constants.O_NOCTTY | constants.O_NONBLOCK;

export interface LineSettings {
  baud: number;
  data_bits: number;
  parity: 'none' | 'even' | 'odd';
  stop_bits: number;
  rtscts: boolean;
}

/** A port that is held open and set to raw mode. Setting it up, or changing its speed, discards waiting input. */
export interface HeldPort {
  setBaud(baud: number): Promise<void>;
  setModemLines(lines: { dtr: boolean; rts: boolean }): Promise<void>;
  close(): Promise<void>;
}

type Done<T> = (error: Error | null, value: T) => void;

/** The addon of @serialport/bindings-cpp. Its JavaScript wrapper adds only the read stream, which is not used. */
interface Binding {
  open: (path: string, options: object, done: Done<number>) => void;
  update: (fd: number, options: object, done: Done<void>) => void;
  set: (fd: number, options: object, done: Done<void>) => void;
  close: (fd: number, done: Done<void>) => void;
}

async function holdWithBinding(binding: Binding, path: string, line: LineSettings): Promise<HeldPort> {
  const fd = await promisify(binding.open)(path, {
    baudRate: line.baud,
    dataBits: line.data_bits,
    parity: line.parity,
    stopBits: line.stop_bits,
    rtscts: line.rtscts,
    lock: true,
    hupcl: true,
    xon: false,
    xoff: false,
    xany: false,
    vmin: 1,
    vtime: 0,
  });
  // A change of rate runs on another thread, and must be over before the descriptor's number can be used again.
  let change: Promise<void> = Promise.resolve();
  const close = (): Promise<void> => promisify(binding.close)(fd);
  return {
    setBaud: (baudRate) => (change = promisify(binding.update)(fd, { baudRate })),
    setModemLines: (lines) =>
      promisify(binding.set)(fd, { ...lines, brk: false, cts: false, dsr: false, lowLatency: false }),
    close: () => change.then(close, close),
  };
}

type Run = (program: string, args: string[]) => Promise<unknown>;

async function holdWithStty(run: Run, path: string, line: LineSettings): Promise<HeldPort> {
  const stty = async (...words: string[]): Promise<void> => {
    await run('stty', ['-F', path, ...words]);
  };
  const option = (name: string, on: boolean): string => (on ? name : `-${name}`);
  await stty(
    ...`${line.baud} raw -echo -iexten clocal cread hupcl ignpar cs${line.data_bits}`.split(' '),
    option('parenb', line.parity !== 'none'),
    option('parodd', line.parity === 'odd'),
    option('cstopb', line.stop_bits === 2),
    option('crtscts', line.rtscts),
  );
  const fd = openSync(path, OPEN_FLAGS);
  return {
    setBaud: (baud) => stty(String(baud)),
    setModemLines: () => Promise.reject(new Error("that needs serialport's addon")),
    close: async () => closeSync(fd),
  };
}

/** Loads what it takes to set ports up, and returns the function that does it. */
export async function portHolding(addons: Addons): Promise<(path: string, line: LineSettings) => Promise<HeldPort>> {
  const binding = addons.load('serialport', 'Ports are set up with stty instead, and not locked.') as
    Binding | undefined;
  if (binding !== undefined) return (path, line) => holdWithBinding(binding, path, line);
  const { execFile } = await import('node:child_process');
  return (path, line) => holdWithStty(promisify(execFile), path, line);
}
