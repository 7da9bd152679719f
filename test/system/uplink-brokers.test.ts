// Needs: rabbitmq-server nats-server
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { range } from '../support/board.ts';
import { makeCertificates } from '../support/certificates.ts';
import { startGateway } from '../support/gateway.ts';
import { startMosquitto } from '../support/mosquitto.ts';
import { subscribe } from '../support/mqtt.ts';
import { freePort } from '../support/network.ts';
import { start } from '../support/process.ts';
import { plugIn } from '../support/serial.ts';
import { tempFolder, test } from '../support/suite.ts';
import { assertAllInOrder, isReading, jsonDevice, numberedLines, upstreamTo } from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

const READINGS = 'ferrule/test/dev/boiler/up';
const COUNT = 3000;
const PATIENCE_MS = 180_000;

async function startBridge(urls, more = '') {
  const sensor = plugIn();
  const gateway = await startGateway(jsonDevice(sensor) + upstreamTo(urls, `reconnect_max = "1s"\n${more}`));
  await gateway.statusWhere((status) => isReading(status) && status.upstreams[0].state === 'connected');
  return { sensor, gateway };
}

/** A command that is sent before the gateway's subscription stands is rightly lost, so it is sent until one arrives. */
function checkCommand({ sensor, gateway }, { client }) {
  return waitFor(
    () => `a command\n${gateway.stderr}`,
    () => (client.publish('ferrule/test/dev/boiler/down', 'on', { qos: 1 }), sensor.received().includes('on\n')),
  );
}

async function checkReadings({ gateway }, inCloud) {
  await waitFor('the last reading', () => inCloud.messages.at(-1)?.json.data.n === COUNT - 1, PATIENCE_MS);
  assertAllInOrder(
    inCloud.messages.map(({ json }) => json),
    COUNT,
  );
  const [upstream] = (await gateway.statusWhere(({ upstreams }) => upstreams[0].pending === 0)).upstreams;
  assert.equal([upstream.dropped, upstream.accepted], [{}, upstream.delivered]);
  return upstream;
}

test('Mosquitto, with mutual TLS, and a kill -9 of the gateway mid-run', async () => {
  const [{ ca, server, client }, plainPort] = [makeCertificates(), await freePort()];
  const tls = `cafile ${ca}\ncertfile ${server.cert}\nkeyfile ${server.key}\nrequire_certificate true`;
  const { port } = await startMosquitto({ settings: `${tls}\nlistener ${plainPort} 127.0.0.1` });
  const inCloud = await subscribe(plainPort, READINGS);
  const keys = `ca = "${ca}"\ncert = "${client.cert}"\nkey = "${client.key}"`;
  const { sensor, gateway } = await startBridge(`mqtts://localhost:${port}`, `${keys}\nmax_rate = "200/s"`);
  await sensor.write(numberedLines(0, COUNT));
  await gateway.statusWhere(({ devices }) => devices[0].received === COUNT);
  await inCloud.first(inCloud.messages.length + 200);
  await gateway.stop('SIGKILL');

  const config = jsonDevice(sensor) + upstreamTo(`mqtts://localhost:${port}`, keys);
  const next = await startGateway(config, { folder: gateway.folder });
  await next.statusWhere(isReading);
  assert.is((await checkReadings({ gateway: next }, inCloud)).protocol, '5');
  await checkCommand({ sensor, gateway: next }, inCloud);
});

test('RabbitMQ, which speaks only 3.1.1', async () => {
  const [folder, port, mapperPort, nodePort] = [tempFolder(), await freePort(), await freePort(), await freePort()];
  writeFileSync(join(folder, 'plugins'), '[rabbitmq_mqtt].');
  writeFileSync(join(folder, 'rabbit.conf'), `listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:${port}\n`);
  start('epmd', ['-address', '127.0.0.1', '-port', `${mapperPort}`]);
  const env = {
    HOME: folder,
    ERL_EPMD_PORT: `${mapperPort}`,
    // With this the script becomes the server, so that ending it ends them both.
    RUNNING_UNDER_SYSTEMD: 'true',
    RABBITMQ_NODENAME: 'test@localhost',
    RABBITMQ_DIST_PORT: `${nodePort}`,
    RABBITMQ_CONFIG_FILE: join(folder, 'rabbit.conf'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, 'plugins'),
    RABBITMQ_MNESIA_BASE: folder,
    RABBITMQ_LOG_BASE: folder,
    RABBITMQ_LOGS: '-',
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none',
  };
  const rabbit = start('/usr/lib/rabbitmq/bin/rabbitmq-server', [], { env, cwd: folder });
  await waitFor(
    () => `RabbitMQ:\n${rabbit.stdout}${rabbit.stderr}`,
    () => /startup complete/.test(rabbit.stdout),
    PATIENCE_MS,
  );

  const inCloud = await subscribe(port, READINGS);
  const bridge = await startBridge(`mqtt://127.0.0.1:${port}`);
  await bridge.sensor.write(numberedLines(0, COUNT));
  assert.is((await checkReadings(bridge, inCloud)).protocol, '3.1.1');
  await checkCommand(bridge, inCloud);
});

async function startNatsCluster() {
  const nodes = [];
  for (const _ of range(0, 3)) nodes.push({ mqtt: await freePort(), route: await freePort(), folder: tempFolder() });
  const routes = nodes.map(({ route }) => `"nats://127.0.0.1:${route}"`).join();
  for (const [i, node] of nodes.entries()) {
    const lines = [
      `server_name: n${i}`,
      'listen: "127.0.0.1:-1"',
      `jetstream { store_dir: "${node.folder}" }`,
      `cluster { name: test, listen: "127.0.0.1:${node.route}", routes: [${routes}] }`,
      `mqtt { listen: "127.0.0.1:${node.mqtt}", stream_replicas: 3, ack_wait: "2s" }`,
    ];
    writeFileSync(join(node.folder, 'nats.conf'), lines.join('\n'));
    node.running = start('nats-server', ['-c', join(node.folder, 'nats.conf')]);
  }
  await waitFor('a leader', () => nodes.some(({ running }) => /JetStream cluster.* leader/.test(running.stderr)));
  return nodes;
}

test('a three-node NATS cluster, with the node that it is connected to killed mid-run', async () => {
  const nodes = await startNatsCluster();
  const join = () => subscribe(nodes[2].mqtt, READINGS, { clientId: 'reader', clean: false, connectTimeout: 8000 });
  const inCloud = await waitFor('the cluster to take a client', () => join().catch(() => undefined), PATIENCE_MS);
  // The third node is the reader's, and so must not be the one that is killed.
  const urls = nodes.slice(0, 2).map(({ mqtt }) => `mqtt://127.0.0.1:${mqtt}`);
  const bridge = await startBridge(urls, 'max_rate = "500/s"');
  // Not after the kill: NATS then refuses new subscriptions for a time that varies widely.
  await checkCommand(bridge, inCloud);
  await bridge.sensor.write(numberedLines(0, COUNT));
  await inCloud.first(COUNT / 3);
  const { url, pending } = (await bridge.gateway.status()).upstreams[0];
  await nodes[urls.indexOf(url)].running.stop('SIGKILL');
  assert.ok(pending > 0);
  assert.is.not((await checkReadings(bridge, inCloud)).url, url);
});

test.run();
