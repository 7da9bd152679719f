// Needs: python3
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { scripted } from '../support/components.ts';
import { webClient } from '../support/dashboard.ts';
import { confirm, mqttPeer, publish, serialPeer, tcpPeer, webPeer } from '../support/forward.ts';
import { ferrule, listener, startGateway } from '../support/gateway.ts';
import { mqttClient, subscribe } from '../support/mqtt.ts';
import { plugIn } from '../support/serial.ts';
import { tempFolder, test } from '../support/suite.ts';
import { basicClient, httpRequest, httpUpload, ircClient, smtpClient, textlineClient } from '../support/text.ts';
import { waitFor } from '../support/wait.ts';
import { zbusClient } from '../support/zbus.ts';

const READINGS = 'dev/+/up/#';

/** A client that can use any topic. It listens to its own inbox, and to readings. */
const client = (protocol, listen, send) => ({
  protocol,
  open: async ({ port, inbox }) => ({
    heard: await listen(port, [inbox, READINGS]),
    send: (to, text) => send(port, to.inbox, text),
  }),
});

const bytesOf =
  (...peers) =>
  () =>
    peers.map(({ bytes }) => bytes).join();

/** For protocols whose client declares its topics, and then writes lines. */
const declaring = (protocol, connect) =>
  client(
    protocol,
    async (port, filters) => bytesOf(await connect(port, { subscribe: filters })),
    async (port, topic, text) => (await connect(port, { publish: [topic] })).write(`${text}\n`),
  );

const mqtt = (protocol, scheme, options) =>
  client(
    protocol,
    async (port, filters) => {
      const { messages } = await subscribe(`${scheme}://127.0.0.1:${port}`, filters, options);
      return () => messages.map(({ text }) => text).join();
    },
    async (port, topic, text) => (await mqttClient(`${scheme}://127.0.0.1:${port}`, options)).publishAsync(topic, text),
  );

/** A device or forward peer only makes readings, and only hears commands; but forward peers reach each other. */
const forward = (protocol, connect) => ({
  protocol,
  isDevice: true,
  isForward: true,
  async open(place) {
    const peer = await connect(place);
    let confirmed = 0;
    const heard = async () => {
      const numbered = peer.arrived().filter(({ type }) => type === 0x21);
      while (confirmed < numbered.length) await peer.send(confirm(numbered[confirmed++].body.readUInt16BE(0)));
      return peer
        .arrived()
        .map(({ body }) => body)
        .join();
    };
    return { heard, send: (to, text) => peer.send(publish(to.isForward ? to.name : '', text)) };
  },
});

const TABLE = {
  mqtt31: mqtt('mqtt', 'mqtt', { protocolId: 'MQIsdp', protocolVersion: 3 }),
  mqtt311: mqtt('mqtt', 'mqtt', { protocolVersion: 4 }),
  mqtt5: mqtt('mqtt', 'mqtt', { protocolVersion: 5 }),
  mqttws: mqtt('mqtt-ws', 'ws', {}),
  basic: declaring('basic', basicClient),
  textline: declaring('textline', textlineClient),
  smtp: declaring('smtp', smtpClient),
  irc: client(
    'irc',
    async (port, filters) =>
      bytesOf(
        await ircClient(
          port,
          'reader',
          filters.map((filter) => `#${filter}`),
        ),
      ),
    async (port, topic, text) =>
      (await ircClient(port, text.replace(/\W/g, ''))).write(`PRIVMSG #${topic} :${text}\r\n`),
  ),
  stream: client(
    'http-stream',
    async (port, filters) => {
      await httpUpload(port, filters[0]); // A reader needs someone who publishes. For readings, the devices do.
      return bytesOf(
        ...(await Promise.all(filters.map((filter) => httpRequest(port, `GET /${encodeURIComponent(filter)}`)))),
      );
    },
    async (port, topic, text) => (await httpUpload(port, topic)).socket.end(text),
  ),
  http: {
    protocol: 'http',
    inbox: 'dev/dashboard/up', // Its feed shows only devices' topics.
    async open({ port }) {
      const { events } = await webClient(port).follow('/api/live');
      return {
        heard: () => events.flatMap(({ readings }) => readings.map(({ payload }) => payload)).join(),
        send: (to, payload) => webClient(port).post('/api/publish', { topic: to.inbox, payload }),
      };
    },
  },
  zbus: {
    protocol: 'zbus',
    async open({ port }) {
      const zbus = await zbusClient(port);
      await zbus.admin('declare-topic', { topic: 'inbox' });
      for (const [topic, tag] of [
        ['inbox', 'zbus'],
        ['journal', 'dev.*.up'],
      ]) {
        await zbus.admin('declare-channel', { topic, channel: 'test', tag });
        await zbus.must('consume', { topic, channel: 'test', ack: false });
      }
      return {
        heard: () => zbus.pushed.map(({ text }) => text).join(),
        send: (to, text) => zbus.produce('inbox', [text], { tag: to.name }),
      };
    },
  },
  serial: {
    format: 'json',
    isDevice: true,
    open: ({ device }) => ({ heard: () => `${device.received()}`, send: (_to, text) => device.write(`${text}\n`) }),
  },
  board: { ...forward(undefined, ({ device }) => serialPeer(device)), format: 'forward' },
  fwdtcp: forward('forward', async ({ port, name }) => {
    const peer = await tcpPeer(port);
    await peer.greet(name);
    return peer;
  }),
  fwdws: forward('forward-ws', ({ port, name }) => webPeer(port, name)),
  fwdmqtt: forward('mqtt', async ({ port, name }) => {
    const peer = await mqttPeer(await mqttClient(port), name);
    await peer.greet(name);
    return peer;
  }),
};

const PARTIES = Object.entries(TABLE).map(([name, party]) => ({
  name,
  inbox: party.isDevice ? `dev/${name}/down` : `inbox/${name}`,
  ...party,
}));
const PROTOCOLS = [...new Set(PARTIES.flatMap(({ protocol }) => protocol ?? []))];

/**
 * A few pairs have no topic in common: zbus publishes only to streams, which `dev` is not, and a plain serial device has
 * no way to address another device. A bolt joins those, as it would in the field. All other pairs meet directly.
 */
function relayTo({ name, inbox, isDevice, isForward }) {
  const readings = isForward ? ['dev/serial/up'] : isDevice ? ['dev/+/up'] : [];
  const keys = `subscribe = ${JSON.stringify([`inbox/${name}`, ...readings])}\npublish = "${inbox}"`;
  return inbox.startsWith('dev/') ? scripted(`to-${name}`, 'json', keys) : '';
}

test('the table has every protocol that the gateway has', async () => {
  const file = join(tempFolder(), 'ferrule.toml');
  writeFileSync(file, listener('unknown'));
  const [, known] = /must be one of (.*)/.exec((await ferrule(['check', '-c', file])).stderr);
  assert.equal(known.match(/\w[\w-]+/g).sort(), [...PROTOCOLS].sort());
});

test('what is published in each protocol is received in each other', async () => {
  const devices = new Map(PARTIES.filter(({ format }) => format).map((party) => [party, plugIn()]));
  const deviceTables = [...devices].map(
    ([{ name, format }, { path }]) =>
      `[[device]]\nname = "${name}"\npath = "${path}"\nbaud = 9600\nformat = "${format}"\nboot_delay = "0s"\n`,
  );
  const gateway = await startGateway(
    [...deviceTables, ...PARTIES.map(relayTo), ...PROTOCOLS.map((p) => listener(p))].join(''),
  );
  await gateway.statusWhere((status) => status.devices.every(({ state }) => state === 'online'));
  const ends = new Map();
  for (const party of PARTIES) {
    const port = party.protocol && gateway.port(party.protocol);
    ends.set(party, await party.open({ ...party, port, device: devices.get(party) }));
  }

  for (const from of PARTIES) {
    for (const to of PARTIES.filter((other) => other !== from)) {
      const text = `{"${from.name}":"${to.name}"}`;
      await ends.get(from).send(to, text);
      const what = () => `${to.name} to hear ${from.name}. The log:\n${gateway.stderr.slice(-1000)}`;
      await waitFor(what, async () => (await ends.get(to).heard()).includes(text));
    }
  }
});

test.run();
