import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { tempFolder } from './suite.ts';

/** A new authority, and the paths of certificates that it signed: one for a loopback server, and one for a client. */
export function makeCertificates(folder = tempFolder()) {
  function make(name, subject, ...more) {
    const [cert, key] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
    const request = 'req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
    execFileSync('openssl', [...request, '-subj', `/CN=${subject}`, '-out', cert, '-keyout', key, ...more], {
      stdio: 'pipe',
    });
    return { cert, key };
  }
  const ca = make('ca', 'Test authority');
  const signed = ['-CA', ca.cert, '-CAkey', ca.key, '-addext', 'basicConstraints=CA:FALSE'];
  return {
    ca: ca.cert,
    server: make('server', 'localhost', ...signed, '-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'),
    client: make('client', 'alice', ...signed),
  };
}
