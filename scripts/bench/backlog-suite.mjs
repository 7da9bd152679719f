// What a backlog costs: memory while it waits and while it drains, and time at the start.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { generate, parser } from 'mqtt-packet';
import { device, ferrule, ferruleStatus, upstream } from './brokers.mjs';
import { GATEWAYS } from './gateways.mjs';
import { bareNodeMb, freePort, memoryMb, Run, until } from './processes.mjs';
import { compare, printComparison, printTargets } from './report.mjs';
import { carry } from './serial-suite.mjs';

/** A cloud that expects the readings numbered from 0, in order. */
async function startCloud(port) {
  const cloud = { count: 0, disordered: 0, firstMs: 0, lastMs: 0 };
  const server = createServer({ noDelay: true }, (socket) => {
    let replies = [];
    const options = {};
    const packets = parser().on('packet', ({ cmd, messageId, payload, qos, protocolVersion, subscriptions }) => {
      const reply = (packet) => replies.push(generate({ messageId, ...packet }, options));
      options.protocolVersion ??= protocolVersion;
      if (cmd === 'connect') reply({ cmd: 'connack', returnCode: 0, reasonCode: 0 });
      if (cmd === 'subscribe') reply({ cmd: 'suback', granted: subscriptions.map(() => 1) });
      if (cmd === 'pingreq') reply({ cmd: 'pingresp' });
      if (cmd !== 'publish') return;
      if (qos > 0) replies.push(Buffer.from([0x40, 2, messageId >> 8, messageId]));
      const number = /"waited":(\d+)/.exec(payload)?.[1];
      if (number === undefined) return;
      if (Number(number) !== cloud.count++) cloud.disordered++;
      cloud.lastMs = performance.now();
      cloud.firstMs ||= cloud.lastMs;
    });
    socket.on('error', () => {});
    socket.on('data', (chunk) => {
      packets.parse(chunk);
      socket.write(Buffer.concat(replies));
      replies = [];
    });
  });
  await once(server.listen(port, '127.0.0.1').unref(), 'listening');
  return cloud;
}

async function stop(gateway) {
  const peakMb = memoryMb(gateway.pid, 'VmHWM');
  gateway.kill('SIGTERM');
  await gateway.ended;
  return peakMb;
}

async function fillAndDrain(run, count) {
  const [port, path] = [await freePort(), `${run.folder}/sensor`];
  const command = ferrule(run, ['listener = []', upstream(port), device(path, 0)]);
  const sensor = run.start(['socat', '-u', '-', `pty,raw,echo=0,link=${path}`]);
  const untilDevice = (what, check) =>
    until(what, async () => (await ferruleStatus(run).catch(() => {}))?.devices.some(check), 600);

  const filling = run.start(command);
  await untilDevice('the port to open', ({ state }) => state === 'online');
  for (let n = 0; n < count; n++) {
    if (!sensor.stdin.write(`{"waited":${n},"temp":21.5,"rh":40.2,"ok":true}\n`)) await once(sensor.stdin, 'drain');
  }
  await untilDevice('the backlog', ({ received }) => received >= count);
  const waiting_mb = await stop(filling);

  const cloud = await startCloud(port);
  const startedMs = performance.now();
  const draining = run.start(command);
  await until('the backlog to drain', () => cloud.count >= count, 600);
  const draining_mb = await stop(draining);
  if (cloud.disordered > 0 || cloud.count > count) throw new Error(`the cloud saw ${JSON.stringify(cloud)}`);

  const { first_ms: history_ms } = await carry(run, GATEWAYS.Ferrule, 8, '-r 50 -u 0', 1);
  const per_s = (1000 * count) / (cloud.lastMs - cloud.firstMs);
  return { waiting_mb, draining_mb, first_ms: cloud.firstMs - startedMs, history_ms, per_s };
}

export async function backlogSuite({ runs }) {
  const sizes = { '100,000': 1e5, '1,000,000': 1e6 };
  const results = await compare('backlog', sizes, runs, (count) => Run.of((run) => fillAndDrain(run, count)));
  printComparison('A backlog of readings', [
    ['Peak RSS MB while it builds', results, 'waiting_mb'],
    ['Peak RSS MB while it drains', results, 'draining_mb'],
    ['Start to its first reading in the cloud, ms', results, 'first_ms'],
    ['Readings/s as it drains (into a cloud written in Node)', results, 'per_s'],
    ['Start to first readings of 8 ports, with it kept as history, ms', results, 'history_ms'],
  ]);
  const peakMb = Math.max(...['waiting_mb', 'draining_mb'].map((key) => results['1,000,000'].median(key)));
  printTargets('Goals for a backlog', [['MB over bare Node, at the peak', peakMb - (await bareNodeMb()), '≤', 40]]);
}
