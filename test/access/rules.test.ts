import * as assert from 'uvu/assert';
import { Message } from '../../src/base/message.ts';
import { covers, intersection, matches } from '../../src/base/topic.ts';
import { AccessControl } from '../../src/core/auth/access-control.ts';
import { parseAclFile } from '../../src/core/auth/acl-file.ts';
import { makeScramSecret } from '../../src/core/auth/hashes.ts';
import { parsePasswordFile, parseSecret } from '../../src/core/auth/password-file.ts';
import { Passwords } from '../../src/core/auth/passwords.ts';
import { scram } from '../../src/core/auth/scram.ts';
import { FilterTree } from '../../src/core/filter-tree.ts';
import { openRetainedStore, Retained } from '../../src/core/retained.ts';
import { simulatedBroker } from '../support/broker.ts';
import { seeded } from '../support/random.ts';
import { scramClient } from '../support/scram.ts';
import { simulatedStorage } from '../support/storage.ts';
import { test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const PASSWORDS = 'ann:one\nbob:two\n';

/** A broker with these rules, and `as`, which connects as a user. */
async function guarded({ passwords = PASSWORDS, acl, module } = {}, world?) {
  world ??= await simulatedBroker();
  const setAcl = (text) => {
    const files = { password_file: parsePasswordFile(passwords, []), acl_file: text && parseAclFile(text, []) };
    world.broker.access = new AccessControl(world, files, module);
  };
  setAcl(acl);
  const login = (username) => ({ username, password: { ann: 'one', bob: 'two' }[username] });
  const as = (user, id = user, connect = world.connect, fields = {}) => connect(id, { ...login(user), ...fields });
  return { ...world, setAcl, as };
}

const listenerAuth = (user, password, address = 'here') => ({
  address,
  allowAnonymous: false,
  clientId: 'c',
  user,
  password: password && Buffer.from(password),
});

test('the five ways of matching a filter agree', async () => {
  const { clock, storage, finish } = simulatedStorage();
  const retained = new Retained(clock, await finish(openRetainedStore(storage)));
  const random = seeded(1);
  const levels = (choices) => Array.from({ length: random.pick([1, 2, 3, 6]) }, () => random.pick(choices)).join('/');
  const filter = () => random.pick(['#', levels(['a', 'ab', '', '+', '$a']) + random.pick(['', '/#'])]) || '+';
  for (let i = 0; i < 8000; i++) {
    const [first, second, topic] = [filter(), filter(), levels(['a', 'ab', '', '$a']) || 'a'];
    const tree = new FilterTree();
    tree.add(first, 1);
    const [inFirst, inSecond, both] = [matches(first, topic), matches(second, topic), intersection(first, second)];
    const what = `${first} and ${second} on ${topic}`;
    assert.is(tree.matching(topic.split('/')).length, Number(inFirst), what);
    assert.is(both !== undefined && matches(both, topic), inFirst && inSecond, what);
    for (const other of [topic, `${topic}/gone`]) retained.keep(Message.of(other, 'x'), false);
    retained.forget(`${topic}/gone`);
    assert.equal(
      [...retained.matching(first, '')].map(({ topic }) => topic.name),
      inFirst ? [topic] : [],
      what,
    );
    retained.forget(topic);
    assert.ok(!covers(first, second) || !inSecond || inFirst, what);
  }
});

test("another program's hash is refused, since as plain text it would be its own password", () => {
  const key = 'c2FsdHNhbHRzYWx0c2FsdA==';
  for (const hash of [
    `PBKDF2$sha512$100000$${key}$${key}`,
    `pbkdf2_sha256$600000$salt$${key}`,
    `pbkdf2:sha256:600000$salt$${key}`,
    `{SSHA}${key}`,
    `$2b$12$${key}`,
    `$argon2id$v=19$m=65536,t=3,p=4$${key}$${key}`,
    `whirlpool$salt$${key}`,
  ]) {
    assert.is(parseSecret(hash), undefined, hash);
  }
  for (const password of ['pa$$word', 'US$5 or CA$7', '{', 'sha256', 'a:b', '$5'])
    assert.is(parseSecret(password).kind, 'plain');
});

test('a password file is split at the first colon and trimmed, and its faults name their lines and no secret', () => {
  const problems = [];
  const lines = [
    '# users',
    ' ann : a:b#c ',
    '',
    'hunter2',
    'ann:hunter2',
    'bob:$7$101$hunter2',
    'eve:',
    'sue:$argon2id$hunter2',
  ];
  const file = parsePasswordFile(lines.join('\r\n'), problems);
  assert.equal(
    [...file].map(([user, { key }]) => [user, `${key}`]),
    [['ann', 'a:b#c']],
  );
  assert.equal(
    problems.map((problem) => problem.split(' ')[1]),
    ['4', '5', '6', '7', '8'],
  );
  assert.not.match(problems.join(), /hunter2/);
});

test("an ACL file's faults name their lines", () => {
  const problems = [];
  parseAclFile('topic reed a\nuser\ntopic read a/#/b\nallow a\n# fine\ntopic read with space\ntopic', problems);
  assert.equal(
    problems.map((problem) => problem.split(' ')[1]),
    ['1', '2', '3', '4', '7'],
  );
});

const ACL = `
topic read public/#
user ann
topic readwrite #
topic deny secret/#
user bob
topic read news/+
topic write inbox
pattern readwrite users/%u/#
pattern write clients/%c
`;

test('an ACL grants by user and by pattern, a denial wins, and a chosen id opens nothing', async () => {
  const { access } = (await guarded({ acl: ACL })).broker;
  const cases = [
    [undefined, 'c', 'public/x', 'r'],
    [undefined, 'c', 'users//x', ''],
    [undefined, 'c', 'clients/c', 'w'],
    ['ann', 'c', 'any', 'rw'],
    ['ann', 'c', 'secret', ''],
    ['ann', 'c', '$SYS/broker/uptime', ''],
    ['ann', 'c', '$admin', ''],
    ['bob', 'c', 'public/x', ''],
    ['bob', 'c', 'news/a', 'r'],
    ['bob', 'c', 'news/a/b', ''],
    ['bob', 'c', 'inbox', 'w'],
    ['bob', 'c', 'users/bob/x', 'rw'],
    ['bob', 'c', 'users/ann/x', ''],
    ['bob', '+', 'clients/c', ''],
    ['bob', '#', 'clients/c', ''],
    ['bob', 'a/b', 'clients/a/b', ''],
    ['+', 'c', 'users/ann/x', ''],
  ];
  for (const [user, clientId, topic, rights] of cases) {
    const identity = { user, clientId };
    assert.is(
      (access.mayRead(identity, topic) ? 'r' : '') + (access.mayWrite(identity, topic) ? 'w' : ''),
      rights,
      `${user} ${clientId} ${topic}`,
    );
  }
});

test('the ACL is checked on subscribe, publish, delivery, retained messages, shared subscriptions and wills', async () => {
  const { as, logger } = await guarded({ acl: ACL });
  const [ann, bob] = [await as('ann'), await as('bob')];
  for (const topic of ['news/old', 'private']) ann.publish(topic, topic, { retain: true });
  for (const filter of ['private', '$share/g/private']) {
    const { granted, properties } = await bob.subscribe(filter);
    assert.equal(granted, [0x80]);
    assert.match(properties.reasonString, /not authorized/);
  }
  assert.equal((await ann.subscribe('secret/+')).granted, [0x80]);
  for (const filter of ['#', '$share/g/#']) await bob.subscribe(filter, { rh: 2 });
  await bob.subscribe('#');
  assert.equal(await bob.texts(), ['news/old']);
  for (const topic of ['private', 'news/new']) ann.publish(topic, topic);
  assert.equal(await bob.texts(), ['news/new', 'news/new']);

  await ann.subscribe('#', { rh: 2 });
  ann.publish('news/new', 'allowed, so the route knows a writer');
  await ann.take();
  bob.publish('news/new', 'forged', { qos: 1 });
  assert.is((await bob.take()).at(-1).reasonCode, 0x87);
  for (const topic of ['news/new', 'inbox'])
    await (await as('bob', 'w', undefined, { will: { topic, payload: topic } })).vanish();
  assert.equal(await ann.texts(), ['inbox']);
  assert.match(logger.lines.join(), /the will of "w" to "news\/new" was refused/);
});

test('a new ACL applies at once, also to what is queued', async () => {
  const { as, setAcl, resume, status } = await guarded({ acl: ACL });
  const [ann, live, away] = [await as('ann'), await as('bob'), await as('bob', 'away', resume)];
  for (const client of [live, away]) await client.subscribe('news/#');
  await away.vanish();
  const publish = async () => (['news/a', 'news/b'].map((topic) => ann.publish(topic, topic, { qos: 1 })), ann.take());
  await publish();
  setAcl('user ann\ntopic #\nuser bob\ntopic read news/b');
  await publish();
  assert.equal(await live.texts(), ['news/a', 'news/b', 'news/b']);
  assert.equal(await (await as('bob', 'away', resume)).texts(), ['news/b', 'news/b']);
  assert.equal(status().dropped, { 'not-authorized': 1 });
});

test("whoever takes up another user's session gets only what they may read", async () => {
  const { as, resume } = await guarded({ acl: ACL });
  const owner = await as('ann', 'shared id', resume);
  await owner.subscribe('#');
  await owner.vanish();
  const ann = await as('ann');
  const publish = async () => (['private', 'news/a'].map((topic) => ann.publish(topic, topic, { qos: 1 })), ann.take());
  await publish();
  const bob = await as('bob', 'shared id', resume);
  await publish();
  assert.equal(await bob.texts(), ['news/a', 'news/a']);
});

test('a wrong password evicts nobody', async () => {
  const { as, connect } = await guarded();
  const ann = await as('ann');
  const { connack } = await connect('ann', { username: 'ann', password: 'wrong' });
  assert.equal([connack.reasonCode, ann.isClosed], [0x86, false]);
});

test('guessing is slowed however many connections share it, and others do not wait', async () => {
  const { broker, clock } = await guarded();
  const results = [];
  const attempt = (...args) =>
    void broker.access.logIn(listenerAuth(...args)).then((result) => results.push(result.user ?? result));
  attempt('ann', 'guess');
  await clock.advance(99);
  assert.equal(results, []);
  for (let i = 0; i < 200; i++) attempt('ann', `guess ${i}`);
  attempt('bob', 'two');
  attempt('ann', 'one', 'elsewhere');
  await clock.settle();
  assert.equal(
    results.filter((result) => result !== 'busy'),
    ['bob', 'ann'],
  );
  await clock.advance(10_000);
  assert.ok(results.filter((result) => result === 'bad-credentials').length < 60);
  attempt('ann', 'one');
  await clock.advance(10_000);
  assert.is(results.at(-1), 'ann');
});

test('hashes leave the event loop free, and a flood from one address does not hold up another', async () => {
  const passwords = new Passwords(new Map([['ann', await makeScramSecret(Buffer.from('one'), 4096)]]));
  const finished = [];
  const check = (password, address) =>
    passwords.check('ann', Buffer.from(password), address).then((result) => finished.push(result));
  const all = [...Array.from({ length: 20 }, (_, i) => check(`guess ${i}`, 'flood')), check('one', 'other')];
  await new Promise(setImmediate);
  assert.ok(finished.length < 20);
  await Promise.all(all);
  assert.is(finished.indexOf(true), 1);
});

test("the server's side of SCRAM gives RFC 7677's example", async () => {
  const secret = await makeScramSecret(Buffer.from('pencil'), 4096, Buffer.from('W22ZaJ0SNY7soEsUEjb6gQ==', 'base64'));
  const server = scram(new Passwords(new Map([['user', secret]])), () => '%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0');
  const [client, step] = [
    scramClient('user', 'pencil', 'rOprNGfwEbeRWgbNEkqO'),
    { method: 'SCRAM-SHA-256', state: {} },
  ];
  const { challenge } = await server.onConnect({ ...step, data: client.first });
  const data = client.answer(challenge);
  assert.match(`${data}`, 'p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=');
  assert.equal(server.onAuth({ ...step, data }), {
    user: 'user',
    data: 'v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=',
  });
});

const ECHO = {
  onConnect: ({ method, data }) => (method === 'echo' ? { challenge: `${data}?` } : undefined),
  onAuth: ({ data }) => (`${data}` === 'no' ? false : { user: `${data}`, data: 'welcome' }),
};
const auth = (reasonCode, data, authenticationMethod = 'echo') => ({
  cmd: 'auth',
  reasonCode,
  properties: { authenticationMethod, authenticationData: Buffer.from(data) },
});

test('[MQTT-4.12.1-1] an AUTH exchange lets a client in, and it may go through it again while it publishes', async () => {
  const { connect } = await guarded({ module: ECHO });
  const client = await connect('c', { properties: auth(0, 'who').properties });
  const summary = ({ cmd, reasonCode, properties }) => [
    cmd,
    reasonCode,
    properties?.authenticationMethod,
    properties?.authenticationData?.toString(),
  ];
  assert.equal(summary(client.connack), ['auth', 0x18, 'echo', 'who?']);
  client.send(auth(0x18, 'ann'));
  assert.equal(summary(await client.next()), ['connack', 0, 'echo', 'welcome']);
  client.send(auth(0x19, 'again'));
  assert.equal(summary(await client.next()), ['auth', 0x18, 'echo', 'again?']);
  client.publish('t', 'x', { qos: 1 });
  client.send(auth(0x18, 'ann'));
  assert.equal((await client.take()).map(summary), [
    ['puback', 0, undefined, undefined],
    ['auth', 0, 'echo', 'welcome'],
  ]);
});

test('[MQTT-4.12.1-2] an exchange that fails or goes out of turn closes the connection', async () => {
  const { connect } = await guarded({ module: ECHO });
  const [ann, again] = [auth(0x18, 'ann'), auth(0x19, 'again')];
  const cases = [
    [[auth(0x18, 'no')], 'connack', 0x86],
    [[auth(0x18, 'ann', 'other')], 'connack', 0x82],
    [[again], 'connack', 0x82],
    [[{ cmd: 'pingreq' }], 'connack', 0x82],
    [[ann, ann], 'disconnect', 0x82],
    [[ann, again, again], 'disconnect', 0x82],
    [[ann, again, auth(0x18, 'no')], 'disconnect', 0x87],
    [[ann, again, auth(0x18, 'bob')], 'disconnect', 0x87],
  ];
  for (const [packets, ...expected] of cases) {
    const client = await connect('c', { properties: again.properties });
    let last;
    for (const packet of packets) last = (client.send(packet), await client.next());
    assert.equal([last.cmd, last.reasonCode, client.isClosed], [...expected, true]);
  }
});

test('an authenticator is asked first; one that throws, hangs or talks nonsense lets nobody in', async () => {
  const verdicts = {
    yes: () => true,
    renamed: async () => ({ user: 'other' }),
    ann: () => undefined,
    bob: () => false,
    nonsense: () => 'yes',
    throws: () => JSON.parse('{'),
    hangs: () => new Promise(() => {}),
  };
  const { broker, finish } = await guarded({ module: { authenticate: ({ user }) => verdicts[user]() } });
  const results = [];
  for (const user of Object.keys(verdicts))
    results.push(await finish(broker.access.logIn(listenerAuth(user, user === 'bob' ? 'two' : 'one'))));
  assert.equal(
    results.map((result) => result.user ?? result),
    ['yes', 'other', 'ann', 'bad-credentials', 'bad-credentials', 'busy', 'busy'],
  );
});

test('a SCRAM exchange that began before a reload does not let in a user whom it removed', async () => {
  const world = await guarded();
  const [client, authenticationMethod] = [scramClient('ann', 'one'), 'SCRAM-SHA-256'];
  const ann = world.open();
  const properties = { authenticationMethod, authenticationData: client.first };
  ann.send({ cmd: 'connect', protocolVersion: 5, clientId: 'ann', properties });
  const [challenge] = await waitFor('the challenge', () => ann.take().then((packets) => packets.length > 0 && packets));
  await guarded({ passwords: 'bob:two' }, world);
  const authenticationData = client.answer(challenge.properties.authenticationData);
  ann.send({ cmd: 'auth', reasonCode: 0x18, properties: { authenticationMethod, authenticationData } });
  assert.is((await ann.next()).reasonCode, 0x89);
});

test.run();
