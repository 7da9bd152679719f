import { execFileSync } from 'node:child_process';
import { mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { cleanUp, tempFolder } from './suite.ts';

export const shell = (program, ...args) => execFileSync(program, args, { stdio: 'pipe' });

/** A file system of the test's own, where a gateway that is started in `folder` has its data. */
export function card(mountArguments) {
  const folder = tempFolder();
  const point = join(folder, 'data');
  const isMounted = () => statSync(point).dev !== statSync(folder).dev;
  const mount = (...more) => shell('mount', ...more, ...mountArguments(folder), point);
  mkdirSync(point);
  cleanUp(() => isMounted() && shell('umount', '--lazy', point));
  return { folder, point, mount, isMounted };
}

export function ext4Card() {
  const image = (folder) => join(folder, 'card.img');
  const made = card((folder) => ['-o', 'loop', image(folder)]);
  shell('mkfs.ext4', '-q', image(made.folder), '64M');
  return made;
}

/** Adds a byte to a canary, and stops the file system dead with nothing flushed: EXT4_IOC_SHUTDOWN, NOLOGFLUSH. */
export function cutPower({ point, isMounted }) {
  assert.ok(isMounted(), 'only ever the image');
  const script = `import fcntl, os, struct, sys
fd = os.open(sys.argv[1] + "/canary", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.write(fd, b"!")
fcntl.ioctl(fd, 0x8004587D, struct.pack("I", 2))`;
  shell('python3', '-c', script, point);
}
