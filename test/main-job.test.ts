import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { makeCertificates } from './support/certificates.ts';
import { FERRULE, listener, startGateway } from './support/gateway.ts';
import { startMosquitto } from './support/mosquitto.ts';
import { subscribe } from './support/mqtt.ts';
import { freePort } from './support/network.ts';
import { run, start } from './support/process.ts';
import { plugIn } from './support/serial.ts';
import { tempFolder, test } from './support/suite.ts';
import { waitFor } from './support/wait.ts';

const device = (path, more = '', name = 'boiler') =>
  `[[device]]\nname = "${name}"\npath = "${path}"\nbaud = 115200\nformat = "json"\n${more}\n`;
const upstream = (url, more = '') => `[[upstream]]\nurl = "${url}"\n${more}\n`;
const lines = (from, to) => Array.from({ length: to - from }, (_, i) => `{"n":${from + i}}\n`).join('');
const online = (gateway) => gateway.statusWhere(({ devices }) => devices.every(({ state }) => state === 'online'));

for (const ring of ['native', 'typescript']) {
  const env = ring === 'native' ? {} : { FERRULE_NATIVE: '0' };

  test(`${ring}: the file, alone in a folder, carries lines to Mosquitto and to mosquitto_sub`, async () => {
    const [folder, sensor, cloud] = [tempFolder(), plugIn(), await startMosquitto()];
    const file = join(folder, 'ferrule.cjs');
    copyFileSync(FERRULE, file);
    const gateway = await startGateway(device(sensor.path) + listener() + upstream(cloud.url), { folder, file, env });
    const inCloud = await subscribe(cloud.port, 'ferrule/test/dev/boiler/up');
    const local = start('mosquitto_sub', ['-h', '127.0.0.1', '-p', `${gateway.port()}`, '-v', '-t', 'dev/boiler/+']);
    await local.printed(/"online"/);

    const beforeMs = Date.now();
    await sensor.write('{"temp":21.5}\r\n{"temp":22}\n');
    const [first, second] = (await inCloud.first(2)).map(({ json }) => json);
    assert.equal([first.data, second.data], [{ temp: 21.5 }, { temp: 22 }]);
    assert.equal([second.seq, second.series], [first.seq + 1, first.series]);
    assert.ok(first.ts > beforeMs - 1000 && first.ts < Date.now() + 1000);
    const [, seenLocally] = await local.printed(/dev\/boiler\/up (.*21\.5.*)\n/);
    assert.equal(JSON.parse(seenLocally), first);

    const status = JSON.parse((await gateway.cli('status', '--json')).stdout);
    assert.equal([status.ring, status.devices[0].received], [ring, 2]);
    assert.is(await gateway.stop(), 0);
  });

  test(`${ring}: 20,000 lines outlast a cloud that is down and a kill -9, in order`, async () => {
    const [sensor, port] = [plugIn(), await freePort()];
    const config = device(sensor.path) + upstream(`mqtt://127.0.0.1:${port}`, 'reconnect_max = "1h"');
    const gateway = await startGateway(config, { env });
    await online(gateway);
    await sensor.write(lines(0, 20_000));
    await waitFor(
      'the last line to reach the system',
      async () => (await run('grep', ['-rqF', '{"n":19999}', gateway.data])).code === 0,
    );
    await gateway.stop('SIGKILL');

    await startMosquitto({ port });
    const inCloud = await subscribe(port, 'ferrule/test/dev/boiler/up');
    const restarted = await startGateway(config, { folder: gateway.folder, env });
    const readings = (await inCloud.first(20_000)).map(({ json }) => json);
    assert.is(
      readings.findIndex(({ data, seq }, i) => data.n !== i || seq !== readings[0].seq + i),
      -1,
    );

    await online(restarted);
    await sensor.write('{"n":20000}\n');
    const { json } = (await inCloud.first(20_001)).at(-1);
    assert.ok(json.data.n === 20_000 && json.seq > readings.at(-1).seq && json.series === readings[0].series);
    const { upstreams } = await restarted.statusWhere((status) => status.upstreams[0].pending === 0);
    assert.is(upstreams[0].accepted, upstreams[0].delivered);
  });

  test(`${ring}: a port may be absent at the start, unplugged in mid-line, and plugged in again`, async () => {
    const path = join(tempFolder(), 'tty');
    const gateway = await startGateway(device(path) + listener(), { env });
    const states = await subscribe(gateway.port(), 'dev/boiler/status');
    const readings = await subscribe(gateway.port(), 'dev/boiler/up');
    await states.first(1);
    for (const round of [0, 1]) {
      const sensor = plugIn(path);
      await states.first(2 + 2 * round);
      await sensor.write(`{"round":${round}}\n{"torn":`);
      await readings.first(round + 1);
      sensor.unplug();
      await states.first(3 + 2 * round);
    }
    assert.is(states.messages.map(({ json }) => json.state).join(), 'offline,online,offline,online,offline');
    assert.equal(
      readings.messages.map(({ json }) => json.data),
      [{ round: 0 }, { round: 1 }],
    );
  });
}

test('over TLS, bare readings go up and a command comes down', async () => {
  const { ca, server } = makeCertificates();
  const plainPort = await freePort();
  const cloud = await startMosquitto({
    settings: `certfile ${server.cert}\nkeyfile ${server.key}\nlistener ${plainPort} 127.0.0.1`,
  });
  const sensor = plugIn();
  const inCloud = await subscribe(plainPort, 'ferrule/test/dev/boiler/#');
  await startGateway(
    device(sensor.path, 'envelope = false') + upstream(`mqtts://127.0.0.1:${cloud.port}`, `ca = "${ca}"`),
  );
  await inCloud.find(({ text }) => text.includes('online'));
  await sensor.write('{"temp":21.5}\n');
  assert.is((await inCloud.find(({ topic }) => topic.endsWith('/up'))).text, '{"temp":21.5}');

  await inCloud.client.publishAsync('ferrule/test/dev/boiler/down', 'relay on', { qos: 1 });
  assert.is((await inCloud.find(({ topic }) => topic.endsWith('/result'))).json.status, 'written');
  await waitFor('the command', () => sensor.received().toString() === 'relay on\n');
});

test('a clean stop repeats nothing', async () => {
  const [sensor, cloud] = [plugIn(), await startMosquitto()];
  const inCloud = await subscribe(cloud.port, 'ferrule/test/dev/boiler/up');
  const folder = tempFolder();
  for (const from of [0, 100]) {
    const gateway = await startGateway(device(sensor.path) + upstream(cloud.url), { folder });
    await online(gateway);
    await sensor.write(lines(from, from + 100));
    await inCloud.find(({ json }) => json.data.n === from + 99);
    assert.is(await gateway.stop(), 0);
  }
  assert.equal(
    inCloud.messages.map(({ json }) => json.data.n),
    [...Array(200).keys()],
  );
});

test('a reload touches only what changed, and a bad file changes nothing', async () => {
  const [boiler, pump] = [plugIn(), plugIn()];
  const config = device(boiler.path) + listener();
  const gateway = await startGateway(config);
  await online(gateway);
  const readings = await subscribe(gateway.port(), 'dev/+/up');
  await boiler.write('{"split":');

  assert.match(await gateway.reload(config + device(pump.path, '', 'pump')), 'reloaded the config');
  assert.match(await gateway.reload(`${config}bund = 1`), /not reloaded.*bund.*bind/);
  await online(gateway);
  await boiler.write('true}\n');
  await readings.first(1);
  await pump.write('{"on":true}\n');
  const seen = (await readings.first(2)).map(({ topic, json }) => [topic, json.data]);
  assert.equal(seen, [
    ['dev/boiler/up', { split: true }],
    ['dev/pump/up', { on: true }],
  ]);
});

test.run();
