import { closeSync, readSync, rmSync, symlinkSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { Addons } from '../../src/platform/addons.ts';
import { cleanUp, tempFolder } from './suite.ts';
import { waitFor } from './wait.ts';

let helper;

/** The native helper, loaded into the test's own process. */
export function nativeHelper() {
  const fail = (text) => {
    throw new Error(text);
  };
  return (helper ??= new Addons(tempFolder(), { info() {}, warn: fail, error: fail }).load('ring', ''));
}

/** What `action` returns, or 0 if the port is not ready for it. EIO means that nobody has the other end open. */
function unlessBusy(action) {
  try {
    return action();
  } catch (error) {
    if (error.code === 'EAGAIN' || error.code === 'EIO') return 0;
    throw error;
  }
}

/**
 * Plugs in a device: `path` becomes a link to a pseudo-terminal. Setting a port up discards its input, so write only
 * once the gateway says that it is reading.
 */
export function plugIn(path = join(tempFolder(), 'tty')) {
  const pty = nativeHelper().openPty();
  symlinkSync(pty.path, path);
  let isPlugged = true;
  let received = Buffer.alloc(0);
  const device = {
    path,
    fd: pty.fd,
    /** Resolves once the port has taken all of it. */
    async write(data) {
      const bytes = Buffer.from(data);
      for (let at = 0; at < bytes.length && isPlugged;) {
        const step = () => !isPlugged || at < (at += unlessBusy(() => writeSync(pty.fd, bytes, at)));
        await waitFor('the port to take more', step);
      }
    },
    /** All that has been written to the device so far. */
    received() {
      const chunk = Buffer.alloc(4096);
      for (let length; isPlugged && (length = unlessBusy(() => readSync(pty.fd, chunk))) > 0;) {
        received = Buffer.concat([received, chunk.subarray(0, length)]);
      }
      return received;
    },
    unplug() {
      if (!isPlugged) return;
      isPlugged = false;
      rmSync(path, { force: true });
      closeSync(pty.fd);
    },
  };
  cleanUp(device.unplug);
  return device;
}
