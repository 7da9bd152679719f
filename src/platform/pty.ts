import { spawn } from 'node:child_process';
import { closeSync, readSync, writeSync } from 'node:fs';
import { describeError, UserError } from '../base/errors.ts';
import { unlessFails } from './facts.ts';
import type { Helper } from './helper.ts';

/** The device's end of a pseudo-terminal. Like a UART, it loses what nobody reads. */
export interface Pty {
  readonly path: string;
  write(text: string): void;
  /** What has been written to the device since the last call. */
  read(): string;
  close(): void;
}

export async function openPty(helper: Helper | undefined): Promise<Pty> {
  try {
    return await (helper === undefined ? openWithScript() : openWithHelper(helper));
  } catch (error) {
    throw new UserError(`cannot make a pseudo-terminal${helper ? '' : ' with script'}: ${describeError(error)}`);
  }
}

function openWithHelper(helper: Helper): Pty {
  const { fd, path } = helper.openPty();
  const buffer = Buffer.alloc(4096);
  // A write fails while nobody reads the other end, and a read fails while nobody has written.
  const write = (text: string): void => void unlessFails(() => writeSync(fd, text));
  const read = (): string => buffer.toString('utf8', 0, unlessFails(() => readSync(fd, buffer)) ?? 0);
  return { path, write, read, close: () => closeSync(fd) };
}

/** Node cannot make a pseudo-terminal, but `script` makes one and copies its stdin there. It ends with this process. */
function openWithScript(): Promise<Pty> {
  const command = `tty; exec tail --pid=${process.pid} -f /dev/null`;
  const env = { ...process.env, SHELL: '/bin/sh' };
  const child = spawn('script', ['-qfc', command, '/dev/null'], { stdio: ['pipe', 'pipe', 'ignore'], env });
  const write = (text: string): void => {
    if (!child.stdin.writableNeedDrain) child.stdin.write(text);
  };
  const read = (): string => String(child.stdout.read() ?? '');
  child.stdin.on('error', () => {});
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('exit', () => reject(new Error('it stopped')));
    child.stdout.once('readable', () => resolve({ path: read().trim(), write, read, close: () => child.kill() }));
  });
}
