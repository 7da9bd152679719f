// Seeking in a stream of 100,000 messages and in one of 1,000,000, and live traffic beside a replay of the longer.
//
//   npm run bench -- seek
//
// A seek is timed from the request to the message in hand, at places spread evenly over the stream, with the files in
// the page cache. Live traffic is one MQTT message at a time, from publisher to subscriber.
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectAsync } from 'mqtt';
import { connect } from '../../docs/examples/zbus-client.mjs';
import { ferrule, listener } from './brokers.mjs';
import { freePort, Run, untilListening } from './processes.mjs';
import { figure, median, printTable, printTargets } from './report.mjs';
import { buildProduct, FERRULE } from './setup.mjs';

const SIZES = { small: 100_000, large: 1_000_000 };
const SEEKS = 51;
const BODY = 'x'.repeat(64);

const frame = (headers, body = '') =>
  `GET / HTTP/1.1\r\n${headers.join('\r\n')}\r\ncontent-length: ${body.length}\r\n\r\n${body}`;

async function fill(port, topic, count) {
  const socket = connectTcp(port, '127.0.0.1');
  const thousand = frame(['cmd: produce', `topic: ${topic}`, 'ack: false'], BODY).repeat(1000);
  for (let sent = 0; sent < count; sent += 1000) if (!socket.write(thousand)) await once(socket, 'drain');
  socket.write(frame(['cmd: query-topic', `topic: ${topic}`]));
  const [reply] = await once(socket, 'data');
  socket.destroy();
  if (!`${reply}`.includes(`"depth":${count},`)) throw new Error(`${topic} was not filled: ${reply}`);
}

async function timed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** The ways to seek. Each resolves to the offset and time of the message that it arrives at. */
function seekers(bus, port) {
  const viaChannel =
    (command) =>
    async (topic, { offset, timestamp }) => {
      await bus.command(command, { topic, channel: 'seeker', offset, time: timestamp });
      const { headers } = await fetch(`http://127.0.0.1:${port}/get/?topic=${topic}&channel=seeker`);
      return { offset: Number(headers.get('offset')), timestamp: Number(headers.get('timestamp')) };
    };
  return {
    'Trace by offset': ['offset', async (topic, { offset }) => (await bus.command('trace', { topic, offset })).message],
    'Trace from a time': [
      'timestamp',
      async (topic, { id, timestamp }) => (await bus.command('trace', { topic, msgid: id, from: timestamp })).message,
    ],
    'Move a channel to an offset, and get': ['offset', viaChannel('set-to-offset')],
    'Move a channel to a time, and get': ['timestamp', viaChannel('set-to-time')],
  };
}

/** The streams take turns, so that a noisy moment falls on both. */
async function measureSeeks(bus, port) {
  const rows = [];
  for (const [name, [key, seek]] of Object.entries(seekers(bus, port))) {
    const times = { small: [], large: [] };
    for (let turn = 0; turn < SEEKS; turn++) {
      for (const [topic, size] of Object.entries(SIZES)) {
        const offset = Math.floor((((turn * 37) % SEEKS) / SEEKS) * size);
        const { message: target } = await bus.command('trace', { topic, offset });
        let found;
        times[topic].push(await timed(async () => (found = await seek(topic, target))));
        if (found[key] !== target[key]) throw new Error(`${name} found ${found[key]} in place of ${target[key]}`);
        await bus.command('skip-to-end', { topic, channel: 'seeker' });
      }
    }
    rows.push([name, median(times.small), median(times.large)]);
  }
  return rows;
}

/** Latencies in ms, sorted, for as long as `work` takes. */
async function liveLatencies(port, work) {
  const client = await connectAsync(`mqtt://127.0.0.1:${port}`);
  client.stream.setNoDelay(true);
  await client.subscribeAsync('live');
  const latencies = [];
  let isDone = false;
  const finished = work().finally(() => (isDone = true));
  while (!isDone) latencies.push(await timed(() => once(client.publish('live', BODY), 'message')));
  await Promise.all([finished, client.endAsync()]);
  return latencies.sort((a, b) => a - b);
}

/** A replay is read by other processes, so that it shares only the gateway with the live client. */
async function replay(run, script, ...args) {
  const count = await run.json(['bash', '-c', script, 'bash', ...args]);
  if (count !== SIZES.large) throw new Error(`the replay gave ${count} messages`);
}

async function measureLive(run, bus, ports) {
  const request = frame(['cmd: consume', 'topic: large', 'channel: replay', 'ack: false']);
  const consume = 'exec 3<>"/dev/tcp/127.0.0.1/$2"; printf %s "$1" >&3; grep -c -m "$3" "^cmd: stream" <&3';
  const loads = {
    Nothing: () => sleep(3000),
    'A channel replays 1,000,000': async () => {
      await bus.command('declare-channel', { topic: 'large', channel: 'replay', startOffset: 0 });
      await replay(run, consume, request, ports.zbus, SIZES.large);
    },
    '`ferrule stream read` prints 1,000,000': () =>
      replay(run, '"$1" "$2" stream read large --data data | wc -l', process.execPath, FERRULE),
  };
  const rows = [];
  for (const [name, load] of Object.entries(loads)) {
    let latencies;
    const elapsedMs = await timed(async () => (latencies = await liveLatencies(ports.mqtt, load)));
    const at = (share) => latencies[Math.floor(share * (latencies.length - 1))];
    rows.push([name, ...[elapsedMs / 1000, at(0.5), at(0.99), at(1)].map(figure)]);
  }
  return rows;
}

buildProduct();
await Run.of(async (run) => {
  const ports = { zbus: await freePort(), mqtt: await freePort() };
  run.start(ferrule(run, ['[storage]', 'max_size = "4GB"', listener(ports.zbus, 'zbus'), listener(ports.mqtt)]));
  await untilListening(ports.mqtt);
  const bus = await connect(`tcp://127.0.0.1:${ports.zbus}`);
  for (const [topic, size] of Object.entries(SIZES)) {
    await bus.command('declare-topic', { topic });
    await fill(ports.zbus, topic, size);
    await bus.command('declare-channel', { topic, channel: 'seeker' });
  }

  const seeks = await measureSeeks(bus, ports.zbus);
  const cells = seeks.map(([name, ...times]) => [name, ...times.map(figure)]);
  printTable(`Seeking: ms, the median of ${SEEKS}`, ['', '100,000 messages', '1,000,000 messages'], cells);
  printTargets(
    'Seeking in ten times the messages',
    seeks.map(([name, small, large]) => [name, large / small, '≤', 2]),
  );
  const head = ['Beside it', 'For s', 'Median', '99th percentile', 'Worst'];
  printTable('Live latency during a replay: ms', head, await measureLive(run, bus, ports));
  bus.close();
});
