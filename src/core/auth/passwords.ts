import { randomBytes } from 'node:crypto';
import { DEFAULT_ITERATIONS, hmac, isPasswordOf, isSameSecret, makeScramSecret } from './hashes.ts';
import type { PasswordFile, ScramSecret, Secret } from './password-file.ts';

const MAX_WAITING = 1024;
const MAX_WAITING_PER_ADDRESS = 256;

/**
 * Checks passwords against the file. One is hashed at a time, since the thread pool that hashes also writes the disk;
 * and addresses take turns, so that a flood from one delays another by one hash.
 */
export class Passwords {
  private readonly pepper = randomBytes(32);
  /** A quick digest of the password that last passed, which spares a client that logs in with every request. */
  private readonly passed = new WeakMap<Secret, Buffer>();
  private readonly waiting = new Map<string, (() => Promise<void>)[]>();
  private waitingCount = 0;

  constructor(private readonly file: PasswordFile) {}

  async check(user: string, password: Buffer, address: string): Promise<boolean | 'busy'> {
    const own = this.file.get(user);
    // An unknown user is checked against another's hash, so that the time taken does not tell who exists.
    const [secret = own] = own === undefined ? this.file.values() : [];
    if (secret === undefined) return false;
    const digest = hmac(this.pepper, password);
    const hasPassed = (): boolean => own !== undefined && isSameSecret(digest, this.passed.get(own) ?? this.pepper);
    if (hasPassed()) return true;
    return this.inTurn(address, async () => {
      const isRight = hasPassed() || ((await isPasswordOf(secret, password)) && own !== undefined);
      if (isRight) this.passed.set(secret, digest);
      return isRight;
    });
  }

  /** For a user who has none, a secret that looks the same at each try and that no password fits. */
  async scramSecret(user: string, address: string): Promise<ScramSecret | 'busy'> {
    const secret = this.file.get(user);
    if (secret?.kind === 'scram') return secret;
    const [iterations, salt] = [DEFAULT_ITERATIONS, hmac(this.pepper, `salt of ${user}`).subarray(0, 16)];
    if (secret?.kind === 'plain') return this.inTurn(address, () => makeScramSecret(secret.key, iterations, salt));
    return { kind: 'scram', iterations, salt, key: randomBytes(32), serverKey: randomBytes(32) };
  }

  private inTurn<Result>(address: string, hash: () => Promise<Result>): Promise<Result | 'busy'> {
    const jobs = this.waiting.get(address) ?? [];
    if (this.waitingCount >= MAX_WAITING || jobs.length >= MAX_WAITING_PER_ADDRESS) return Promise.resolve('busy');
    this.waiting.set(address, jobs);
    return new Promise((resolve) => {
      jobs.push(() => hash().then(resolve, () => resolve('busy')));
      if (this.waitingCount++ === 0) void this.work();
    });
  }

  private async work(): Promise<void> {
    while (this.waitingCount > 0) {
      const [[address, jobs]] = this.waiting;
      await jobs.shift()?.();
      this.waiting.delete(address);
      if (jobs.length > 0) this.waiting.set(address, jobs);
      this.waitingCount--;
    }
  }
}
