// Each dimension at a usual size and at ten times that. Cost must grow no faster than the work.
import { connectAsync } from 'mqtt';
import { deliver } from './broker-suite.mjs';
import { brokers } from './brokers.mjs';
import { GATEWAYS } from './gateways.mjs';
import { freePort, Run, untilListening } from './processes.mjs';
import { compare, figure, printComparison, printTable, printTargets } from './report.mjs';
import { carry } from './serial-suite.mjs';

const { Ferrule } = brokers({});
const connect = (port) => connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

/** Exact and wildcard filters that lie close to the load's topics, and match none. */
const subscribeIdly = (count) => async (port) => {
  const client = await connect(port);
  const filter = (i) => [`load/idle${i}`, `load/+/idle${i}`, `idle/${i}/#`, `+/idle${i}`][i % 4];
  for (let first = 0; first < count; first += 100) await client.subscribeAsync(times(100, (i) => filter(first + i)));
  return client;
};

/** The time to store `count` retained messages, and to hand them all to a new subscriber. */
function retain(count) {
  return Run.of(async (run) => {
    const port = await freePort();
    run.start(Ferrule(run, port));
    await untilListening(port);
    const client = await connect(port);
    const startedMs = performance.now();
    for (let first = 0; first < count; first += 100) {
      const publish = (i) => client.publishAsync(`kept/${first}/${i}`, 'x'.repeat(64), { retain: true, qos: 1 });
      await Promise.all(times(100, publish));
    }
    const topics = new Set();
    await new Promise((resolve, reject) => {
      client.on('close', () => reject(new Error(`got ${topics.size} of ${count}`)));
      client.on('message', (topic) => topics.add(topic).size === count && resolve()).subscribe('kept/#');
      setTimeout(() => client.end(true), 120_000).unref();
    });
    client.end(true);
    return { cpu_us: (1000 * (performance.now() - startedMs)) / count };
  });
}

/** On either side of the 16,384 topics that the gateway's table holds. */
async function manyTopics({ runs, seconds, baseline }) {
  const builds = { Ferrule, ...(baseline && { Baseline: brokers({ baseline }).Baseline }) };
  const rows = [];
  for (const count of [10_000, 20_000, 100_000]) {
    const results = await compare(`${count} topics`, builds, runs, (build) => deliver(build, `-T ${count}`, seconds));
    rows.push([`${figure(count)} topics in turn: CPU µs a delivery`, results, 'cpu_us']);
  }
  printComparison('More topics than the table holds', rows);
}

export async function scaleSuite({ runs, seconds, baseline }) {
  const ports = (count) => Run.of((run) => carry(run, GATEWAYS.Ferrule, count, '-r 50 -c 8', seconds));
  const dimensions = [
    ['Serial ports, paced: CPU µs a reading', 8, ports],
    ['Publishers: CPU µs a delivery', 50, (count) => deliver(Ferrule, `-P ${count} -b 1 -w 1 -q 1`, seconds)],
    ['Subscribers: CPU µs a delivery', 50, (count) => deliver(Ferrule, `-S ${count} -w 200`, seconds)],
    ['Distinct topics: CPU µs a delivery', 1000, (count) => deliver(Ferrule, `-T ${count}`, seconds)],
    ['Idle subscriptions: CPU µs a delivery', 1000, (count) => deliver(Ferrule, '-q 0', seconds, subscribeIdly(count))],
    ['Retained messages: µs to store and fetch one', 5000, retain],
  ];
  const rows = [];
  for (const [title, size, measure] of dimensions) {
    const { usual, tenfold } = await compare(title, { usual: size, tenfold: 10 * size }, runs, measure);
    const growth = figure(tenfold.median('cpu_us') / usual.median('cpu_us'));
    rows.push([title, figure(size), usual.show('cpu_us'), tenfold.show('cpu_us'), growth]);
  }
  printTable('Ten times the size', ['', 'Usual size', 'At that size', 'At ten times', 'Ratio'], rows);
  await manyTopics({ runs, seconds, baseline });

  const route = (count) => deliver(Ferrule, '-q 0', seconds, subscribeIdly(count));
  const { none, many } = await compare('idle subscriptions', { none: 0, many: 10_000 }, runs, route);
  const share = many.median('per_s') / none.median('per_s');
  printTargets('Goals for size', [['Rate with 10,000 idle subscriptions ÷ with none', share, '≥', 0.8]]);
}
