export interface Login {
  user: string;
  password: Buffer;
}

/** Yields each challenge, is given the answer to it, and returns the login; undefined if the answers make none. */
export type Dialogue = Generator<string, Login | undefined, string>;

const encode = (text: string): string => Buffer.from(text).toString('base64');
const decode = (answer: string): Buffer => Buffer.from(answer, 'base64');

/** RFC 4616: an identity to act as, which is ignored, the user and the password, with a NUL between them. */
function* plain(initial: string | undefined): Dialogue {
  const fields = decode(initial ?? (yield ''));
  const first = fields.indexOf(0);
  const second = fields.indexOf(0, first + 1);
  if (second < 0) return undefined;
  return { user: fields.toString('utf8', first + 1, second), password: fields.subarray(second + 1) };
}

/** No standard describes it, but it is all that many cameras and alarm panels speak. */
function* login(initial: string | undefined): Dialogue {
  const user = decode(initial ?? (yield encode('Username:'))).toString();
  return { user, password: decode(yield encode('Password:')) };
}

export const MECHANISMS: ReadonlyMap<string, (initial: string | undefined) => Dialogue> = new Map([
  ['PLAIN', plain],
  ['LOGIN', login],
]);
