// Compares the two serializers of components on the same tuples: by themselves, and in the running gateway.
//
//   node scripts/bench/components.mjs
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { connect } from 'node:net';
import { ensureNodeModules, ROOT } from '../lib/dependencies.mjs';
import { ferrule, ferruleStatus, listener } from './brokers.mjs';
import { ECHOES } from './component-echo.mjs';
import { freePort, Run, until, untilListening } from './processes.mjs';
import { compare, figure, printTable, printTargets } from './report.mjs';
import { CACHE, HERE } from './setup.mjs';

const RUNS = 3;
const BATCH = 256;
const TOPIC = 'dev/boiler/up';
const SERIALIZERS = { protobuf: 'protobuf', JSON: 'json' };

/** A reading in its envelope, with so many numbers in it. */
function reading(seq, numbers) {
  const data = Object.fromEntries(Array.from({ length: numbers }, (_, i) => [`temp${i}`, ((seq * 37 + i) % 900) / 10]));
  return JSON.stringify({ ts: 1798171200123 + seq, seq, series: 'k3f9x2', data });
}

const batchOf = (numbers) => Array.from({ length: BATCH }, (_, seq) => Buffer.from(reading(seq, numbers)));
const sizeOf = (payloads) => Math.round(Buffer.concat(payloads).length / payloads.length);

async function loadSerializers() {
  const names = ['components/json', 'components/protobuf', 'components/serializer', 'base/bytes', 'base/topic'];
  const contents = names.map((name) => `export * from './src/${name}.ts';`).join('\n');
  const outfile = `${CACHE}/serializers.mjs`;
  const { build } = await import('esbuild');
  const options = { bundle: true, platform: 'node', format: 'esm', target: 'node18.20', minifySyntax: true };
  await build({ ...options, stdin: { contents, resolveDir: ROOT }, outfile });
  return import(outfile);
}

/** The gateway's share of the work for a tuple: it writes the tuple, and reads an emit and an ack. */
function measureAlone(code, name, payloads) {
  const serializer = new (name === 'json' ? code.JsonSerializer : code.ProtobufSerializer)({ packet_size: 2 ** 20 });
  const [sink, message, topic] = [new code.ByteBuilder(), new code.ChildMessage(), new code.Topic(TOPIC)];
  const spans = payloads.map((bytes) => ({ bytes, start: 0, end: bytes.length }));
  const answer = (isFirst) => Buffer.from(ECHOES[name](sink.bytes.subarray(0, sink.length), isFirst)[1]);
  const writeBatch = () => {
    sink.length = 0;
    for (let i = 0; i < BATCH; i++) serializer.writeTuple(sink, 1_000_000 + i, topic, spans[i]);
  };
  serializer.writeSetup(sink, { name: 'echo', conf: {}, pidFolder: '/' });
  serializer.read(answer(true), 0, message);
  writeBatch();
  const answers = answer(false);

  const repeatFor = (durationMs, isChecked) => {
    const startMs = performance.now();
    let count = 0;
    for (; performance.now() - startMs < durationMs; count += BATCH) {
      writeBatch();
      for (let i = 0, at = 0; i < BATCH; i++) {
        at = serializer.read(answers, at, message);
        const isWrong = isChecked && !payloads[i].equals(message.bytes.subarray(message.start, message.end));
        at = serializer.read(answers, at, message);
        if (isWrong || Number(message.id) !== 1_000_000 + i) throw new Error(`tuple ${i} came back wrong`);
      }
    }
    return (1000 * count) / (performance.now() - startMs);
  };
  repeatFor(200, true);
  return { rate: repeatFor(500, false) };
}

/** A backlog gathers in the journal while the bolt cannot start, and is then echoed by one that can. */
async function measureGateway(run, name, payloads, total) {
  const port = await freePort();
  const config = (command) => [
    ['[storage]', 'max_size = "1GB"'],
    listener(port, 'textline'),
    ['[[component]]', 'name = "echo"', `serializer = "${name}"`, `subscribe = "${TOPIC}"`],
    `command = ${JSON.stringify(command)}`,
  ];
  const gateway = run.start(ferrule(run, config(['false'])));
  const bolt = async () => (await ferruleStatus(run)).components[0];
  await untilListening(port);
  const lines = Buffer.from(payloads.map((payload) => `${payload}\n`).join(''));
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.write(`PUBLISH ${TOPIC}\n`);
  for (let sent = 0; sent < total; sent += BATCH) socket.write(lines);
  socket.end();
  await until('the backlog', async () => (await bolt()).pending === total);

  ferrule(run, config([process.execPath, `${HERE}/component-echo.mjs`, name, `${total}`]));
  gateway.kill('SIGHUP');
  const [, rate] = await until('the bolt', () => /rate (\S+) \/s/.exec(gateway.errors));
  const { delivered, emitted } = await until('the acks', () => bolt().then((status) => status.pending === 0 && status));
  if (delivered !== total || emitted !== total)
    throw new Error(`of ${total}, ${delivered} done and ${emitted} emitted`);
  return { rate: Number(rate) };
}

ensureNodeModules();
mkdirSync(CACHE, { recursive: true });
execFileSync(process.execPath, [`${ROOT}scripts/build.mjs`], { stdio: ['ignore', 2, 2] });
const code = await loadSerializers();
const [small, large] = [batchOf(2), batchOf(64)];
const alone = (payloads) => (name) => measureAlone(code, name, payloads);
const whole = (payloads, batches) => (name) => Run.of((run) => measureGateway(run, name, payloads, batches * BATCH));

const rows = [];
for (const [label, measure] of [
  [`Serializer alone, ${sizeOf(small)}-byte readings`, alone(small)],
  [`Serializer alone, ${sizeOf(large)}-byte readings`, alone(large)],
  [`Journal, gateway and an echo bolt, ${sizeOf(small)}-byte readings`, whole(small, 2400)],
  [`Journal, gateway and an echo bolt, ${sizeOf(large)}-byte readings`, whole(large, 600)],
]) {
  const { protobuf, JSON: json } = await compare(label, SERIALIZERS, RUNS, measure);
  rows.push([label, protobuf.show('rate'), json.show('rate'), protobuf.median('rate') / json.median('rate')]);
}
printTable(
  `Components: tuples a second, each with an emit and an ack (medians of ${RUNS}, ± half the range)`,
  ['', ...Object.keys(SERIALIZERS), 'Ratio'],
  rows.map((row) => [...row.slice(0, -1), figure(row.at(-1))]),
);
printTargets('Components: targets', [
  ['Protobuf serializer ÷ JSON serializer, small readings', rows[0].at(-1), '≥', 3],
  ['Protobuf ÷ JSON through the gateway, small readings', rows[2].at(-1), '≥', 3],
  ['Protobuf ÷ JSON through the gateway, large readings', rows[3].at(-1), '≥', 3],
]);
