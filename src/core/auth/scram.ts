/** The server's side of SCRAM-SHA-256 (RFC 5802, RFC 7677), without channel binding. */
import { randomBytes } from 'node:crypto';
import type { Authenticator } from './authenticator.ts';
import { hmac, isSameSecret, sha256 } from './hashes.ts';
import type { ScramSecret } from './password-file.ts';
import type { Passwords } from './passwords.ts';

const CLIENT_FIRST = /^([ny],,)(n=((?:[^,=]|=2C|=3D)+),r=([!-+\--~]+)(?:,.*)?)$/;
const CLIENT_FINAL = /^(c=([^,]+),r=([^,]+)(?:,.*)?),p=([\w+/]{43}=)$/;

interface Started {
  user: string;
  secret: ScramSecret;
  header: string;
  nonce: string;
  /** The messages so far, which both sides sign. */
  transcript: string;
}

export function scram(
  passwords: Passwords,
  makeNonce: () => string = () => randomBytes(18).toString('base64'),
): Authenticator {
  return {
    async onConnect({ method, data, address, state }) {
      if (method !== 'SCRAM-SHA-256') return undefined;
      const match = CLIENT_FIRST.exec(data?.toString() ?? '');
      if (match === null) return false;
      const [, header, bare, escapedUser, clientNonce] = match;
      const user = escapedUser.replaceAll('=2C', ',').replaceAll('=3D', '=');
      const secret = await passwords.scramSecret(user, address);
      if (secret === 'busy') return secret;
      const nonce = clientNonce + makeNonce();
      const challenge = `r=${nonce},s=${secret.salt.toString('base64')},i=${secret.iterations}`;
      state.scram = { user, secret, header, nonce, transcript: `${bare},${challenge}` } satisfies Started;
      return { challenge };
    },

    onAuth({ data, state }) {
      const { user, secret, header, nonce, transcript } = state.scram as Started;
      const [, withoutProof, binding, echoedNonce, proof] = CLIENT_FINAL.exec(data?.toString() ?? '') ?? [];
      if (binding !== Buffer.from(header).toString('base64') || echoedNonce !== nonce) return false;
      const signed = `${transcript},${withoutProof}`;
      const signature = hmac(secret.key, signed);
      const clientKey = Buffer.from(Buffer.from(proof, 'base64').map((byte, i) => byte ^ signature[i]));
      if (!isSameSecret(sha256(clientKey), secret.key)) return false;
      return { user, data: `v=${hmac(secret.serverKey, signed).toString('base64')}` };
    },
  };
}
