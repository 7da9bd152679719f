import * as assert from 'uvu/assert';
import { authTable } from '../support/access.ts';
import { listener, startGateway } from '../support/gateway.ts';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { tempFolder, test } from '../support/suite.ts';

const refusal = (port, options) =>
  mqttClient(port, options).then(
    () => 'let in',
    ({ code }) => code,
  );

test('a password and an ACL decide who gets in and what they hear', async () => {
  const folder = tempFolder();
  const auth = authTable(
    folder,
    { ann: 'one', bob: 'two' },
    'user ann\ntopic #\nuser bob\ntopic read a/#\ntopic deny a/secret',
  );
  const gateway = await startGateway(auth + listener(), { folder });
  assert.is(await refusal(gateway.port(), {}), 5);
  assert.is(await refusal(gateway.port(), { username: 'ann', password: 'two' }), 5);
  const bob = await subscribe(gateway.port(), '#', { username: 'bob', password: 'two' });
  const ann = await mqttClient(gateway.port(), { username: 'ann', password: 'one' });
  for (const topic of ['b', 'a/secret', 'a/open']) await ann.publishAsync(topic, 'x', { qos: 1 });
  assert.is((await bob.first(1))[0].topic, 'a/open');
});

test.run();
