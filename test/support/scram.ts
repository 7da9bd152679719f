import { createHash, createHmac, pbkdf2Sync } from 'node:crypto';

/** The client's side of SCRAM-SHA-256. `serverProof` is what the server must end with, once `answer` has been called. */
export function scramClient(user, password, nonce = 'a-client-nonce') {
  const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
  const bare = `n=${user.replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${nonce}`;
  const client = {
    first: Buffer.from(`n,,${bare}`),
    serverProof: undefined,
    answer(challenge) {
      const [, bothNonces, salt, iterations] = /^r=([^,]+),s=([^,]+),i=(\d+)$/.exec(`${challenge}`);
      const salted = pbkdf2Sync(password, Buffer.from(salt, 'base64'), Number(iterations), 32, 'sha256');
      const signed = `${bare},${challenge},c=biws,r=${bothNonces}`;
      const key = hmac(salted, 'Client Key');
      const proof = hmac(createHash('sha256').update(key).digest(), signed).map((byte, i) => byte ^ key[i]);
      client.serverProof = `v=${hmac(hmac(salted, 'Server Key'), signed).toString('base64')}`;
      return Buffer.from(`c=biws,r=${bothNonces},p=${proof.toString('base64')}`);
    },
  };
  return client;
}
