import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Writes a password file of these `{user: password}` and an ACL file, and returns the `[auth]` table that names them. */
export function authTable(folder, passwords, acl?) {
  const lines = Object.entries(passwords).map(([user, password]) => `${user}:${password}\n`);
  writeFileSync(join(folder, 'passwd'), lines.join(''));
  if (acl !== undefined) writeFileSync(join(folder, 'acl'), acl);
  return `[auth]\npassword_file = "passwd"\n${acl === undefined ? '' : 'acl_file = "acl"\n'}`;
}
