import { createHash, createHmac, pbkdf2, randomBytes, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import type { ScramSecret, Secret } from './password-file.ts';

/** Well above RFC 7677's floor of 4,096, and still quick on a Pi Zero and on the small clients that do SCRAM. */
export const DEFAULT_ITERATIONS = 16384;

/** Runs on Node's thread pool. */
const derive = promisify(pbkdf2);

export const sha256 = (data: Buffer): Buffer => createHash('sha256').update(data).digest();
export const hmac = (key: Buffer, data: Buffer | string): Buffer => createHmac('sha256', key).update(data).digest();

/** Compares in a time that tells nothing of either, not even its length. */
export function isSameSecret(a: Buffer, b: Buffer): boolean {
  return timingSafeEqual(sha256(a), sha256(b));
}

/** SCRAM clients normalise a password before they hash it (RFC 4013). Bytes that are not text stay as they are. */
function normalised(password: Buffer): Buffer {
  const text = password.toString();
  return Buffer.from(text).equals(password) ? Buffer.from(text.normalize('NFKC')) : password;
}

export async function makeScramSecret(
  password: Buffer,
  iterations: number = DEFAULT_ITERATIONS,
  salt: Buffer = randomBytes(16),
): Promise<ScramSecret> {
  const salted = await derive(normalised(password), salt, iterations, 32, 'sha256');
  const key = sha256(hmac(salted, 'Client Key'));
  return { kind: 'scram', iterations, salt, key, serverKey: hmac(salted, 'Server Key') };
}

async function keyOf(password: Buffer, secret: Secret): Promise<Buffer> {
  switch (secret.kind) {
    case 'scram':
      return (await makeScramSecret(password, secret.iterations, secret.salt)).key;
    case 'pbkdf2':
      return derive(password, secret.salt, secret.iterations, 64, 'sha512');
    case 'sha512':
      return createHash('sha512').update(password).update(secret.salt).digest();
    case 'plain':
      return password;
  }
}

export async function isPasswordOf(secret: Secret, password: Buffer): Promise<boolean> {
  return isSameSecret(await keyOf(password, secret), secret.key);
}
