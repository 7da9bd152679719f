// What a backlog costs: memory while it waits and while it drains, and time at the start.
import { once } from 'node:events';
import { device, ferrule, ferruleStatus, upstream } from './brokers.mjs';
import { Cloud, reading } from './cloud.mjs';
import { GATEWAYS } from './gateways.mjs';
import { bareNodeMb, freePort, memoryMb, Run, until } from './processes.mjs';
import { compare, printComparison, printTargets } from './report.mjs';
import { carry } from './serial-suite.mjs';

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
    if (!sensor.stdin.write(reading(0, n))) await once(sensor.stdin, 'drain');
  }
  await untilDevice('the backlog', ({ received }) => received >= count);
  const waiting_mb = await stop(filling);

  const cloud = new Cloud();
  await cloud.open(port);
  const startedMs = performance.now();
  const draining = run.start(command);
  await until('the backlog to drain', () => cloud.next[0] === count, 600);
  const draining_mb = await stop(draining);
  await cloud.close();
  if (cloud.gaps + cloud.repeats > 0) throw new Error(`the cloud saw ${JSON.stringify(cloud)}`);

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
