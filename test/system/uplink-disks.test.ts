// Needs: e2fsprogs mount python3
import { rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { range, unique } from '../support/board.ts';
import { card, cutPower, ext4Card, shell } from '../support/card.ts';
import { Cloud } from '../support/cloud.ts';
import { listener, startGateway } from '../support/gateway.ts';
import { mqttClient } from '../support/mqtt.ts';
import { freePort } from '../support/network.ts';
import { plugIn } from '../support/serial.ts';
import { test } from '../support/suite.ts';
import { assertAllInOrder, isReading, jsonDevice, numberedLines, upstreamTo } from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

test('real power cuts on ext4 lose nothing that was acknowledged, and reuse no seq', async () => {
  const [disk, sensor] = [ext4Card(), plugIn()];
  const config = (url) => jsonDevice(sensor) + listener() + upstreamTo(url, 'out = ["data", "dev/+/up"]');
  const [acknowledged, seenLive] = [[], []];
  let [published, written] = [0, 0];
  for (const round of range(0, 5)) {
    disk.mount();
    const gateway = await startGateway(config(`mqtt://127.0.0.1:${await freePort()}`), disk);
    await gateway.statusWhere(isReading);
    const [client, watcher] = [await mqttClient(gateway.port()), await mqttClient(gateway.port())];
    await watcher.on('message', (_, payload) => seenLive.push(JSON.parse(payload))).subscribeAsync('dev/+/up');
    const publish = (n = published++) =>
      client.publish('data', `{"n":${n}}`, { qos: 1 }, (error) => error || (acknowledged.push(n), publish()));
    range(0, 20).forEach(() => publish());
    await sensor.write(numberedLines(written, (written += 500)));
    await waitFor('acknowledgements', () => acknowledged.length > 300 * (round + 1) && seenLive.length === written);

    // The gateway runs on for a moment, on a disk that is gone.
    cutPower(disk);
    await gateway.statusWhere(({ storage }) => storage.error !== undefined);
    await sensor.write(numberedLines(written, (written += 50)));
    await waitFor('live readings', () => seenLive.length === written);
    await gateway.stop('SIGKILL');
    await client.endAsync(true);
    shell('umount', disk.point);
  }

  disk.mount();
  const canary = statSync(join(disk.point, 'canary'), { throwIfNoEntry: false });
  assert.ok((canary?.size ?? 0) < 5, 'the cuts do lose what is not synced');
  const cloud = await new Cloud().listen();
  const gateway = await startGateway(config(cloud.url), disk);
  await gateway.statusWhere(({ upstreams }) => upstreams[0].pending === 0);
  const arrived = cloud.json('data').map(({ n }) => n);
  const arrivedSet = new Set(arrived);
  assert.equal(
    acknowledged.filter((n) => !arrivedSet.has(n)),
    [],
  );
  assert.ok(arrived.every((n, i) => i === 0 || n > arrived[i - 1]));
  assert.ok(
    seenLive.every(({ seq, series }, i) => i === 0 || (seq > seenLive[i - 1].seq && series === seenLive[0].series)),
  );
  assert.ok(cloud.json().length > 0 && cloud.json().every(({ seq, data }) => seq === seenLive[data.n].seq));
});

test('a real full disk: the oldest are dropped and counted, and it is written again with no restart', async () => {
  const [disk, sensor, port] = [card(() => ['-t', 'tmpfs', '-o', 'size=4m', 'tmpfs']), plugIn(), await freePort()];
  disk.mount();
  const config = (url) =>
    jsonDevice(sensor) + listener() + upstreamTo(url, 'out = "dev/+/up"') + '[storage]\nmax_size = "100%"';
  const gateway = await startGateway(config(`mqtt://127.0.0.1:${port}`), disk);
  await gateway.statusWhere(isReading);
  writeFileSync(join(disk.point, 'other'), Buffer.alloc(2.5 * 2 ** 20));
  for (const n of range(0, 20)) await sensor.write(numberedLines(100 * n, 100 * n + 100, 'x'.repeat(1000)));
  await gateway.statusWhere(({ upstreams: [{ accepted, dropped }] }) => accepted === 2000 && dropped['disk-full'] > 0);
  assert.match(gateway.stderr, 'the disk is full');
  rmSync(join(disk.point, 'other'));
  await gateway.statusWhere(({ storage }) => storage.error === undefined);
  await (await mqttClient(gateway.port())).publishAsync('dev/other/up', '{"data":{"n":2000}}', { qos: 1 });

  const cloud = await new Cloud().listen();
  await gateway.reload(config(cloud.url));
  const { upstreams } = await gateway.statusWhere((status) => status.upstreams[0].pending === 0);
  assert.equal(unique(cloud.numbers()), range(upstreams[0].dropped['disk-full'], 2001));
});

test('it starts on a read-only card, delivers its backlog and live readings, and writes again once it can', async () => {
  const [disk, sensor, cloud] = [ext4Card(), plugIn(), await new Cloud().listen()];
  disk.mount();
  const first = await startGateway(jsonDevice(sensor) + upstreamTo(`mqtt://127.0.0.1:${await freePort()}`), disk);
  await first.statusWhere(isReading);
  await sensor.write(numberedLines(0, 100));
  await first.statusWhere(({ devices }) => devices[0].received === 100);
  await first.stop();

  shell('mount', '-o', 'remount,ro', disk.point);
  const gateway = await startGateway(jsonDevice(sensor) + upstreamTo(cloud.url), disk);
  await gateway.printed(/cannot write journal: the file system is read-only/);
  await waitFor(
    'the port to open',
    () => cloud.json('boiler/status').filter(({ state }) => state === 'online').length === 2,
  );
  await sensor.write(numberedLines(100, 200));
  await waitFor('the live readings', () => cloud.numbers().includes(199));
  assertAllInOrder(cloud.json(), 200);
  const names = cloud.json().map(({ series, seq }) => `${series} ${seq}`);
  assert.is(unique(names).length, 200);

  shell('mount', '-o', 'remount,rw', disk.point);
  await gateway.printed(/journal is being written again/);
  const { storage } = await waitFor('the control socket', () => gateway.status().catch(() => undefined));
  assert.is(storage.error, undefined);
  assert.is(await gateway.stop(), 0);
});

test.run();
