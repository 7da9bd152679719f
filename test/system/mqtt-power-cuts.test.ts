// Needs: e2fsprogs mount python3
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'mqtt';
import * as assert from 'uvu/assert';
import { range } from '../support/board.ts';
import { cutPower, ext4Card, shell } from '../support/card.ts';
import { startGateway } from '../support/gateway.ts';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { freePort } from '../support/network.ts';
import { cleanUp, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const CUTS = 6;
const IN_FLIGHT = 10;

test('real power cuts on ext4 keep sessions, queues, retained messages and wills, and QoS 2 exactly once', async () => {
  const [disk, port] = [ext4Card(), await freePort()];
  const config = `[storage]\nmax_size = "90%"\n[[listener]]\nbind = "127.0.0.1:${port}"\n`;
  const powerOn = () => (disk.mount(), startGateway(config, disk));
  const stored = (clientId) => ({ clientId, clean: false, reconnectPeriod: 50, resubscribe: false });
  let gateway = await powerOn();

  const online = await subscribe(port, 'qos/+', { qos: 2, ...stored('online') });
  await (await subscribe(port, ['qos/+', 'will'], { qos: 2, ...stored('away') })).client.endAsync();
  await mqttClient(port, { ...stored('mortal'), reconnectPeriod: 0, will: { topic: 'will', payload: 'gone', qos: 1 } });
  let isPublishing = true;
  const sources = [1, 2].map((qos) => ({ qos, published: 0, acknowledged: 0 }));
  for (const source of sources) {
    const client = await mqttClient(port, stored(`qos ${source.qos}`));
    const publish = () =>
      client.publish(`qos/${source.qos}`, `${source.published++}`, { qos: source.qos }, (error) => {
        if (!error) source.acknowledged++;
        if (!error && isPublishing) publish();
      });
    range(0, IN_FLIGHT).forEach(publish);
  }

  for (const cut of range(0, CUTS)) {
    const before = sources.map(({ acknowledged }) => acknowledged);
    await waitFor('acknowledgements', () => sources.every(({ acknowledged }, i) => acknowledged > before[i] + 100));
    await (await mqttClient(port)).publishAsync(`kept/${cut}`, 'x', { qos: 1, retain: true });
    cutPower(disk);
    await gateway.stop('SIGKILL');
    shell('umount', disk.point);
    gateway = await powerOn();
  }
  const canary = statSync(join(disk.point, 'canary'), { throwIfNoEntry: false });
  assert.ok((canary?.size ?? 0) < CUTS, 'the cuts do lose what is not synced');
  isPublishing = false;
  await waitFor('the last acknowledgements', () => sources.every((one) => one.acknowledged === one.published));

  const returned = [];
  const away = connect(`mqtt://127.0.0.1:${port}`, stored('away'));
  cleanUp(() => void away.end(true));
  away.on('message', (topic, payload) => returned.push({ topic, text: `${payload}` }));
  await waitFor('the will', () => returned.some(({ topic }) => topic === 'will'));
  const { mqtt } = await gateway.statusWhere((status) => status.mqtt.clients.every(({ queue }) => queue === 0));
  assert.equal([mqtt.sessions, mqtt.retained, mqtt.dropped], [5, CUTS, {}]);
  for (const messages of [online.messages, returned]) {
    for (const { qos, published } of sources) {
      const got = messages.filter(({ topic }) => topic === `qos/${qos}`).map(({ text }) => Number(text));
      assert.equal(
        (qos === 1 ? [...new Set(got)] : got).sort((a, b) => a - b),
        range(0, published),
      );
    }
  }
});

test.run();
