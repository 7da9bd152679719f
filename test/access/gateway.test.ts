import { once } from 'node:events';
import { chmodSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'mqtt';
import * as assert from 'uvu/assert';
import { authTable } from '../support/access.ts';
import { FERRULE, ferrule, listener, startGateway } from '../support/gateway.ts';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { run, start } from '../support/process.ts';
import { scramClient } from '../support/scram.ts';
import { cleanUp, tempFolder, test } from '../support/suite.ts';

const AUTH = '[auth]\npassword_file = "passwd"\n';

const codeFor = (port, username?, password?, protocolVersion = 5) =>
  mqttClient(port, { username, password, protocolVersion }).then(
    () => 0,
    ({ code }) => code,
  );

/** Resolves to the CONNACK's code, once the server has proved itself too. */
async function scramCodeFor(port, user, password) {
  const [scram, authenticationMethod] = [scramClient(user, password), 'SCRAM-SHA-256'];
  const properties = { authenticationMethod, authenticationData: scram.first };
  const client = connect(`mqtt://127.0.0.1:${port}`, { protocolVersion: 5, reconnectPeriod: 0, properties });
  cleanUp(() => void client.end(true));
  client.handleAuth = (challenge, answer) => {
    const authenticationData = scram.answer(challenge.properties.authenticationData);
    answer(undefined, { cmd: 'auth', reasonCode: 0x18, properties: { authenticationMethod, authenticationData } });
  };
  const [connack] = await once(client, 'connect').catch(({ code }) => [{ reasonCode: code }]);
  if (connack.reasonCode === 0) assert.is(`${connack.properties.authenticationData}`, scram.serverProof);
  return connack.reasonCode;
}

test('files of mosquitto_passwd and ferrule passwd let in the right password, and only that', async () => {
  const folder = tempFolder();
  const file = join(folder, 'passwd');
  await run('mosquitto_passwd', ['-c', '-b', '-H', 'sha512-pbkdf2', file, 'seven', 'pässword']);
  await run('mosquitto_passwd', ['-b', '-H', 'sha512', file, 'six', 'pässword']);
  await ferrule(['passwd', 'a,b=c', '--file', file], { input: 'pässword\n' });
  assert.match(readFileSync(file, 'utf8'), /^seven:\$7\$.*\nsix:\$6\$.*\na,b=c:SCRAM-SHA-256\$.*\n$/);
  const gateway = await startGateway(AUTH + listener(), { folder });
  const port = gateway.port();
  for (const user of ['seven', 'six', 'a,b=c']) {
    assert.equal([await codeFor(port, user, 'pässword'), await codeFor(port, user, 'wrong')], [0, 0x86], user);
  }
  assert.equal(
    await Promise.all([codeFor(port), codeFor(port, 'six'), codeFor(port, 'nobody', 'pässword', 4)]),
    [0x87, 0x86, 5],
  );
  assert.is(await scramCodeFor(port, 'a,b=c', 'pässword'), 0);
  assert.equal(
    [await scramCodeFor(port, 'a,b=c', 'wrong'), await scramCodeFor(port, 'nobody', 'pässword')],
    [0x86, 0x86],
  );
  assert.not.match(gateway.stderr, /pässword/);
});

test('a reload takes up new passwords, and hangs up only on those whose own has changed', async () => {
  const folder = tempFolder();
  const gateway = await startGateway(authTable(folder, { ann: 'one', bob: 'two' }) + listener(), { folder });
  assert.match((await gateway.status()).warnings.join(), /"ann" and 1 more in plain text/);
  const ann = await subscribe(gateway.port(), 't', { username: 'ann', password: 'one' });
  const bob = await mqttClient(gateway.port(), { username: 'bob', password: 'two', protocolVersion: 5 });
  await ferrule(['passwd', 'bob', '-c', gateway.configFile], { input: 'three' });
  const [[goodbye]] = await Promise.all([once(bob, 'disconnect'), gateway.reload()]);
  assert.equal([goodbye.reasonCode, await codeFor(gateway.port(), 'bob', 'two')], [0x87, 0x86]);
  await (await mqttClient(gateway.port(), { username: 'bob', password: 'three' })).publishAsync('t', 'back');
  assert.is((await ann.first(1))[0].text, 'back');
});

test('an authenticator module decides who gets in, and the ACL goes by the name that it gives', async () => {
  const folder = tempFolder();
  writeFileSync(
    join(folder, 'auth.mjs'),
    "export const authenticate = async ({ password }) => `${password}` === 'token' && { user: 'fleet' };",
  );
  writeFileSync(join(folder, 'acl'), 'user fleet\ntopic fleet/#');
  const gateway = await startGateway(`[auth]\nmodule = "auth.mjs"\nacl_file = "acl"\n${listener()}`, { folder });
  assert.is(await codeFor(gateway.port(), 'fleet', 'wrong'), 0x86);
  const { client, first } = await subscribe(gateway.port(), '#', { username: 'any', password: 'token' });
  for (const topic of ['other', 'fleet/1']) await client.publishAsync(topic, 'x');
  assert.is((await first(1))[0].topic, 'fleet/1');
});

test('ferrule check names a missing or faulty file', async () => {
  const folder = tempFolder();
  const config = join(folder, 'ferrule.toml');
  writeFileSync(config, `${AUTH}acl_file = "acl"`);
  writeFileSync(join(folder, 'acl'), 'user ann\ntopic reed a');
  const { code, stderr } = await ferrule(['check', '-c', config]);
  assert.is(code, 2);
  assert.match(stderr, /auth.password_file names \S+passwd, which cannot be read/);
  assert.match(stderr, /auth.acl_file line 2 has "reed"/);
});

test('ferrule passwd adds, hashes and deletes, keeping comments and the mode; a mistake changes nothing', async () => {
  const folder = tempFolder();
  const [config, file] = [join(folder, 'ferrule.toml'), join(folder, 'passwd')];
  writeFileSync(config, AUTH);
  const passwd = (args, input = '') => ferrule(['passwd', ...args, '-c', config], { input });
  assert.match((await passwd(['ann'], 'one\n')).stdout, /^Added "ann"/);
  assert.is(statSync(file).mode & 0o777, 0o640);
  writeFileSync(file, `# staff\r\n${readFileSync(file)}bob:two\neve:three`);
  chmodSync(file, 0o600);
  assert.match((await passwd(['--hash-all'])).stdout, /^Hashed 2 passwords/);
  assert.match((await passwd(['eve', '--delete'])).stdout, /^Deleted "eve"/);
  const text = readFileSync(file, 'utf8');
  assert.match(text, /^# staff\nann:SCRAM\S+\nbob:SCRAM\S+\n$/);

  const mistakes = [
    [['eve', '--delete'], '', 1],
    [['ann'], '\n', 1],
    [['a:b'], 'x', 2],
    [['a\nb'], 'x', 2],
    [[], '', 2],
  ];
  for (const [args, input, code] of mistakes) assert.is((await passwd(args, input)).code, code, args.join());
  assert.equal([readFileSync(file, 'utf8'), statSync(file).mode & 0o777], [text, 0o600]);
  const gateway = await startGateway(AUTH + listener(), { folder });
  assert.equal([await codeFor(gateway.port(), 'ann', 'one'), await codeFor(gateway.port(), 'bob', 'two')], [0, 0]);
});

test('at a terminal ferrule passwd asks twice, and does not echo', async () => {
  const file = join(tempFolder(), 'passwd');
  for (const [again, expected] of [
    ['other', /the two passwords differ/],
    ['hunter2', /Added "ann"/],
  ]) {
    const terminal = start('script', ['-qec', '"$NODE" "$FERRULE" passwd ann --file "$FILE"', '/dev/null'], {
      env: { NODE: process.execPath, FERRULE, FILE: file },
    });
    for (const [prompt, typed] of [
      [/Password: /, 'hunter2'],
      [/Again: /, again],
    ]) {
      await terminal.printed(prompt);
      terminal.child.stdin.write(`${typed}\r`);
    }
    await terminal.printed(expected);
    assert.not.match(terminal.stdout, /hunter2/);
  }
});

test.run();
