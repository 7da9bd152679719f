import { connect } from 'mqtt';
import * as assert from 'uvu/assert';
import { listener, startGateway } from '../support/gateway.ts';
import { startMosquitto } from '../support/mosquitto.ts';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { plugIn } from '../support/serial.ts';
import { cleanUp, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const isOnline = ({ devices }) => devices[0].state === 'online';
const statusesOf = (messages) => messages.map(({ json }) => json.status);

async function boiler(settings = 'boot_delay = "0s"', { device = plugIn(), folder } = {}) {
  const config = `${listener()}[[device]]\nname = "boiler"\npath = "${device.path}"\nbaud = 9600\n${settings}\n`;
  const gateway = await startGateway(config, { folder });
  await gateway.statusWhere(isOnline);
  const results = await subscribe(gateway.port(), 'dev/boiler/result', { protocolVersion: 5 });
  return {
    gateway,
    device,
    results,
    command: (text, options = {}) => results.client.publishAsync('dev/boiler/down', text, { qos: 1, ...options }),
    async received(expected) {
      await waitFor(expected, () => device.received().length >= expected.length);
      assert.is(device.received().toString(), expected);
    },
  };
}

test('a command is written with one line ending, and its result carries its correlation data', async () => {
  const { command, results, received } = await boiler('boot_delay = "0s"\nline_ending = "\\r\\n"');
  await command('ON', { properties: { correlationData: Buffer.from('c1') } });
  await results.client.publishAsync('dev/boiler/down/fan', 'OFF\r\n');
  await received('ON\r\nOFF\r\n');
  const [first, second] = await results.first(2);
  assert.equal([first.json, `${first.properties.correlationData}`], [{ status: 'written' }, 'c1']);
  assert.equal(second.json, { status: 'written', id: 'fan' });
});

test('a command waits until the board has spoken, unless it expires first', async () => {
  const { device, command, results, received } = await boiler('boot_delay = "1h"');
  await command('KEPT');
  await command('STALE', { properties: { messageExpiryInterval: 1 } });
  assert.equal(statusesOf(await results.first(1)), ['expired']);
  assert.is(device.received().length, 0);
  await device.write('{"ready":true}\n{"t":1}\n');
  await received('KEPT\n');
  assert.equal(statusesOf(await results.first(2)), ['expired', 'written']);
});

test('a device that is away for longer than command_ttl never gets the command', async () => {
  const { gateway, device, command, results } = await boiler('boot_delay = "0s"\ncommand_ttl = "2s"');
  device.unplug();
  await gateway.statusWhere((status) => !isOnline(status));
  await command('OLD');
  await results.first(1);
  const replugged = plugIn(device.path);
  await gateway.statusWhere(isOnline);
  await command('NEW');
  assert.equal(statusesOf(await results.first(2)), ['expired', 'written']);
  assert.is(`${await waitFor('the line', () => replugged.received().includes('\n') && replugged.received())}`, 'NEW\n');
});

test('a retained command, local or in the cloud, is not written again after a restart', async () => {
  const cloud = await startMosquitto();
  const settings = `boot_delay = "0s"\n[[upstream]]\nname = "cloud"\nurl = "${cloud.url}"`;
  const sender = await mqttClient(cloud.port);
  await sender.publishAsync('ferrule/test/dev/boiler/down', 'CLOUD', { qos: 1, retain: true });
  const first = await boiler(settings);
  await first.command('OPEN', { retain: true });
  await first.results.first(1);
  await first.gateway.stop();

  const { results, device } = await boiler(settings, { device: first.device, folder: first.gateway.folder });
  await waitFor('a live command to come through', async () => {
    await sender.publishAsync('ferrule/test/dev/boiler/down', 'LIVE', { qos: 1 });
    return results.messages.length > 0 && device.received().includes('LIVE');
  });
  assert.match(device.received().toString(), /^OPEN\n(LIVE\n)+$/);
});

test('after a crash an open command is answered with unknown, once, and is never written', async () => {
  const first = await boiler('boot_delay = "1h"');
  const session = { protocolVersion: 5, clientId: 'watcher', clean: false, properties: { sessionExpiryInterval: 600 } };
  await (await subscribe(first.gateway.port(), 'dev/boiler/result', session)).client.endAsync();
  await first.command('DOSE', { properties: { correlationData: Buffer.from('c2') } });
  await first.gateway.stop('SIGKILL');
  const again = { device: first.device, folder: first.gateway.folder };
  await (await boiler(undefined, again)).gateway.stop();

  const { gateway, command, received } = await boiler(undefined, again);
  await command('NEXT');
  await received('NEXT\n');
  const heard = [];
  const watcher = connect(`mqtt://127.0.0.1:${gateway.port()}`, session);
  cleanUp(() => void watcher.end(true));
  watcher.on('message', (_topic, text, { properties }) =>
    heard.push(`${JSON.parse(text).status} ${properties?.correlationData}`),
  );
  await waitFor('both results', () => heard.length >= 2);
  assert.equal(heard, ['unknown c2', 'written undefined']);
});

test('while a device does not read, its readings go on, the excess is refused, and no line is cut', async () => {
  const { gateway, device, command, results } = await boiler();
  const up = await subscribe(gateway.port(), 'dev/boiler/up');
  const lines = Array.from({ length: 400 }, (_, i) => `${i}`.padEnd(1000, '.'));
  await Promise.all([...lines, 'x'.repeat(70_000)].map((line) => command(line)));
  await results.find(({ json }) => /frame_size/.test(json.reason));
  await device.write('{"t":1}\n');
  await up.first(1);

  await waitFor('every result', () => (device.received(), results.messages.length === 401));
  const count = (status) => statusesOf(results.messages).filter((other) => other === status).length;
  assert.ok(count('written') >= 256 && count('refused') > 1);
  assert.is(count('written') + count('refused'), 401);
  await waitFor('every line', () => device.received().length >= count('written') * 1001);
  const written = device.received().toString().split('\n').slice(0, -1);
  assert.equal(
    written,
    lines.filter((line) => written.includes(line)),
  );
  assert.is(written.length, count('written'));
});

test.run();
