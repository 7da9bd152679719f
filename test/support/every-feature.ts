/** Uses every feature that stores something or shows in the status, to see what names come of it. */
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { decode } from 'cbor-x';
import { Cloud } from './cloud.ts';
import { encode, hello, numbered } from './forward.ts';
import { listener, startGateway } from './gateway.ts';
import { mqttClient } from './mqtt.ts';
import { connectTo } from './network.ts';
import { plugIn } from './serial.ts';
import { upstreamTo } from './uplink.ts';
import { waitFor } from './wait.ts';

export function everyFeatureConfig(port, cloudUrl) {
  const listeners = ['mqtt', 'http', 'forward', 'textline'].map((protocol) => listener(protocol)).join('');
  const bolt = `name = "calc"\nserializer = "json"\nsubscribe = "in/calc"\nretries = 0\ncommand = ${JSON.stringify(['/usr/bin/python3', resolve('test/components/children/scripted.py'), 'json'])}`;
  const device = `[[device]]\nname = "boiler"\npath = "${port.path}"\ncommand_ttl = "3650d"\n`;
  return `${device}${listeners}${upstreamTo(cloudUrl, 'health_interval = "100ms"')}[[component]]\n${bolt}\n[storage]\nhistory = "36500d"\n`;
}

/** Paths such as `upstreams.[].pending`. Below the keys in `open`, names are data. */
function pathsIn(value, open, path = '') {
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value) || open.test(path)) return [path];
  const entries = Array.isArray(value) ? value.map((item) => ['[]', item]) : Object.entries(value);
  return [path, ...entries.flatMap(([key, item]) => pathsIn(item, open, path === '' ? key : `${path}.${key}`))];
}

/** Node 18's own `recursive` takes a socket for a folder. */
const filesIn = (top, folder = '') =>
  readdirSync(join(top, folder), { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesIn(top, join(folder, entry.name)) : join(folder, entry.name),
  );

/** Reads the format as docs/ describes it, with none of the product's code. */
function storedPaths(data) {
  return filesIn(data).flatMap((file) => {
    const bytes = file.endsWith('.v1') ? readFileSync(join(data, file)) : Buffer.alloc(0);
    const folder = dirname(file).replace(/[\da-f-]{36}/, 'ID');
    const paths = [];
    for (let at = 0; at < bytes.length; at += bytes.readUInt32LE(at + 4)) {
      const body = bytes.subarray(at + 22, at + bytes.readUInt32LE(at + 4));
      if (bytes[at + 9] === 2) paths.push(...pathsIn(decode(body), /dropped$/, folder));
    }
    return paths;
  });
}

/** Runs `file` in `folder`, kills it, and resolves to the names that it used. */
export async function useEveryFeature(folder, file?) {
  const [port, cloud] = [plugIn(), await new Cloud().listen()];
  cloud.onPublish = ({ payload }) => (payload.includes('"n":1') ? 0x99 : undefined);
  const gateway = await startGateway(everyFeatureConfig(port, cloud.url), { folder, file });
  await gateway.printed(/boiler: reading/);
  await port.write('{"n":0}\n{"n":1}\nvolts=12.5 V\n');

  const stored = { clientId: 'reader', clean: false, protocolVersion: 5 };
  const will = { topic: 'gone', payload: 'bye', properties: { willDelayInterval: 2 ** 31 } };
  const reader = await mqttClient(gateway.port(), {
    ...stored,
    will,
    properties: { sessionExpiryInterval: 2 ** 32 - 1 },
  });
  await reader.subscribeAsync('alarms/#', { qos: 2 });
  reader.stream.destroy();
  await gateway.statusWhere(({ mqtt }) => mqtt.connected === 0);
  const writer = await mqttClient(gateway.port());
  await writer.publishAsync('alarms/door', 'open', { qos: 2 });
  await writer.publishAsync('settings/mode', 'eco', { qos: 1, retain: true });
  await writer.publishAsync('in/calc', 'fail', { qos: 1 });

  const peer = await connectTo(gateway.port('forward'));
  peer.write(Buffer.concat([encode(hello('pump')), encode(numbered(0, '{"n":7}'))]));
  await gateway.statusWhere(({ forward }) => forward.peers[0]?.received === 1);
  await writer.publishAsync('dev/pump/down', 'start', { qos: 1 });
  (await connectTo(gateway.port('textline'))).write('SUBSCRIBE a\n');
  const stream = (action, fields) => gateway.call('stream', { action, topic: 'jobs', ...fields });
  await stream('declare-topic');
  await stream('declare-channel', { channel: 'printer' });
  await stream('put', { body: Buffer.from('page one').toString('base64') });

  const isDone = ({ upstreams: [one], components }) =>
    one.set_aside === 1 && one.pending === 0 && components[0].set_aside === 1;
  const status = await gateway.statusWhere((all) => isDone(all) && all.text_protocols.textline !== undefined);
  const health = await waitFor('health', () =>
    cloud.json('/health').find(({ upstreams }) => upstreams[0].set_aside === 1),
  );
  const metrics = await (await fetch(`http://127.0.0.1:${gateway.port('http')}/metrics`)).text();
  await stream('query-topic');
  await gateway.call('stream', { action: 'query-topic', topic: 'journal' });
  await gateway.stop('SIGKILL');

  const sorted = (names) => [...new Set(names)].filter(Boolean).sort();
  const open = /(dropped|rejected|refused|disconnected|units)$/;
  return {
    status: sorted(pathsIn(status, open).filter((path) => !/^(ports|warnings)\.|last_error|drain_eta/.test(path))),
    health: sorted(pathsIn(health, open).filter((path) => !path.startsWith('warnings.'))),
    metrics: sorted(
      metrics
        .split('\n')
        .map((line) =>
          line.startsWith('# TYPE') ? line.slice(7) : /^(?!#)[^ ]*/.exec(line.replace(/="[^"]*"/g, ''))?.[0],
        ),
    ),
    stored: sorted(storedPaths(gateway.data).filter((path) => !path.includes('.boots.'))),
  };
}
