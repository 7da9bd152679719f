// A long run in which devices, clients and the link come and go. Memory and descriptors must stay flat, and the counts add up.
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectAsync } from 'mqtt';
import { device, ferrule, ferruleStatus, listener, upstream } from './brokers.mjs';
import { Cloud, reading } from './cloud.mjs';
import { freePort, memoryMb, Run, until, untilListening } from './processes.mjs';
import { figure, median, printTable } from './report.mjs';

const DEVICES = 8;
const CLIENTS = 10;

const upTo = (most) => Math.floor(Math.random() * most);
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Plugs in, sends about 100 readings a second for a while, and unplugs once they have been read. Returns how many. */
async function playDevice(run, index, isOver) {
  const untilDevice = (what, check) =>
    until(`s${index} ${what}`, async () =>
      check((await ferruleStatus(run)).devices.find(({ name }) => name === `s${index}`)),
    );
  let sent = 0;
  while (!isOver()) {
    const port = run.start(['socat', '-u', '-', `pty,raw,echo=0,link=${run.folder}/tty${index}`]);
    await untilDevice('to be opened', ({ state }) => state !== 'offline');
    for (let left = 1000 + upTo(6000); left > 0 && !isOver(); left--, await sleep(10)) {
      port.stdin.write(reading(index, sent++));
    }
    await untilDevice('to be read', ({ received }) => received >= sent);
    port.kill();
    await untilDevice('to be missed', ({ state }) => state === 'offline');
    await sleep(upTo(3000));
  }
  return sent;
}

/** Visits under ever new names and topics, with a will and sometimes a stored session, and often leaves rudely. */
async function playClients(port, isOver) {
  let visits = 0;
  for (; !isOver(); visits++) {
    const clientId = `soak-${Math.random()}`;
    const client = await connectAsync(`mqtt://127.0.0.1:${port}`, {
      clientId,
      protocolVersion: 5,
      reconnectPeriod: 0,
      properties: { sessionExpiryInterval: upTo(2) * 5 },
      will: { topic: `gone/${clientId}`, payload: 'gone' },
    });
    await client.subscribeAsync([`dev/s${upTo(DEVICES)}/up`, `own/${clientId}/#`, 'gone/+'], { qos: upTo(3) });
    for (let left = upTo(20); left > 0; left--, await sleep(upTo(200))) {
      await client.publishAsync(`own/${clientId}/${left}`, 'x'.repeat(upTo(2000)), { qos: upTo(3) });
    }
    await client.endAsync(upTo(2) === 0);
  }
  return visits;
}

async function playLink(cloud, port, isOver) {
  let outages = 0;
  for (await cloud.open(port); !isOver(); outages++) {
    await sleep(10_000 + upTo(30_000));
    await cloud.close();
    await sleep(upTo(15_000));
    await cloud.open(port);
  }
  return outages;
}

/** Samples the gateway every five seconds. It also asks over HTTP, and reloads the config. */
async function watch(gateway, httpPort, isOver) {
  const samples = [];
  for (; !isOver(); await sleep(5000)) {
    await (await fetch(`http://127.0.0.1:${httpPort}/metrics`)).text();
    if (samples.length % 12 === 0) gateway.kill('SIGHUP');
    samples.push({ rss: memoryMb(gateway.pid), descriptors: readdirSync(`/proc/${gateway.pid}/fd`).length });
  }
  return samples;
}

function printQuarters(samples) {
  const quarter = (index, key) =>
    median(
      samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4).map((sample) => sample[key]),
    );
  const row = (title, key) => [title, ...[0, 1, 2, 3].map((index) => figure(quarter(index, key)))];
  const rows = [row('RSS MB', 'rss'), row('Descriptors', 'descriptors')];
  printTable('The soak: the median in each quarter', ['', 'First', 'Second', 'Third', 'Fourth'], rows);
  return ['rss', 'descriptors'].every((key) => quarter(3, key) <= 1.1 * quarter(1, key));
}

export function soak({ minutes }) {
  return Run.of(async (run) => {
    const [mqttPort, httpPort, cloudPort] = [await freePort(), await freePort(), await freePort()];
    const indexes = [...Array(DEVICES).keys()];
    const devices = indexes.map((index) => device(`${run.folder}/tty${index}`, index));
    const gateway = run.start(
      ferrule(run, [listener(mqttPort), listener(httpPort, 'http'), upstream(cloudPort), devices]),
    );
    await untilListening(httpPort);
    await until('the gateway', () => ferruleStatus(run).catch(() => {}));

    const cloud = new Cloud();
    const endMs = performance.now() + minutes * 60_000;
    const isOver = () => performance.now() > endMs;
    const [sent, visits, outages, samples] = await Promise.all([
      Promise.all(indexes.map((index) => playDevice(run, index, isOver))).then(sum),
      Promise.all(Array.from({ length: CLIENTS }, () => playClients(mqttPort, isOver))).then(sum),
      playLink(cloud, cloudPort, isOver),
      watch(gateway, httpPort, isOver),
    ]);
    const drained = async () => (await ferruleStatus(run)).upstreams.find(({ pending }) => pending === 0);
    const { accepted, delivered, dropped } = await until('the backlog to drain', drained, 300);
    await cloud.close();

    const isFlat = printQuarters(samples);
    const lost = sum(Object.values(dropped));
    console.log(`\n${minutes} minutes, ${visits} client visits, ${outages} outages. ${sent} readings were sent.`);
    console.log(`The cloud has ${cloud.taken}, with ${cloud.gaps} gaps and ${cloud.repeats} repeats.`);
    console.log(`The upstream accepted ${accepted} messages, delivered ${delivered} and dropped ${lost}.`);
    if (!isFlat || cloud.taken !== sent || cloud.gaps > 0 || accepted !== delivered) process.exitCode = 1;
  });
}
