import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import * as assert from 'uvu/assert';
import { ByteBuilder } from '../../src/base/bytes.ts';
import { Framer } from '../../src/wire/mqtt/framer.ts';
import { CONNECT, PUBACK, PUBLISH } from '../../src/wire/mqtt/protocol.ts';
import { writeAck } from '../../src/wire/mqtt/publish.ts';
import { startGateway } from '../support/gateway.ts';
import { freePort } from '../support/network.ts';
import { start } from '../support/process.ts';
import { plugIn } from '../support/serial.ts';
import { cleanUp, test } from '../support/suite.ts';
import { isReading, jsonDevice, numberedLines, upstreamTo } from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

const COUNT = 1_000_000;
const MB = 2 ** 20;
const figure = ({ pid }, file, name) =>
  Number(new RegExp(`${name}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/${file}`, 'utf8'))[1]);
const peakBytes = (running) => figure(running, 'status', 'VmHWM') * 1024;

/** A broker that only acknowledges, and counts the readings that come in order. It keeps up with a million. */
async function startSink() {
  const sink = { inOrder: 0 };
  const server = createServer((socket) => {
    const out = new ByteBuilder();
    const onPacket = (bytes, first, body, end) => {
      if (bytes[first] >> 4 === CONNECT) out.append(Buffer.of(0x20, 3, 0, 0, 0));
      if (bytes[first] >> 4 !== PUBLISH) return true;
      writeAck(out, PUBACK, bytes.readUInt16BE(body + 2 + bytes.readUInt16BE(body)));
      if (bytes.latin1Slice(body, end).endsWith(`{"n":${sink.inOrder}}}`)) sink.inOrder++;
      return true;
    };
    const framer = new Framer({ onPacket, onViolation: () => socket.destroy() }, MB);
    socket.on('error', () => {});
    socket.on('data', (chunk) => {
      framer.push(chunk, 0, chunk.length);
      socket.write(Buffer.from(out.bytes.subarray(0, out.length)));
      out.length = 0;
    });
  });
  cleanUp(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(sink, { url: `mqtt://127.0.0.1:${server.address().port}` });
}

test('a backlog of a million drains in bare Node + 40 MB, and a start reads no more of it than of a small one', async () => {
  const bare = start(process.execPath, ['-e', 'console.log("up"); setInterval(() => {}, 1000)']);
  await bare.printed(/up/);
  const sensor = plugIn();
  const config = (url) => `${jsonDevice(sensor)}${upstreamTo(url, 'out = "dev/+/up"')}[storage]\nmax_size = "512MB"`;
  const offline = config(`mqtt://127.0.0.1:${await freePort()}`);
  let gateway = await startGateway(offline);
  const { folder } = gateway;

  const starts = [];
  for (const [from, to] of [
    [0, COUNT / 10],
    [COUNT / 10, COUNT],
  ]) {
    await gateway.statusWhere(isReading);
    for (let n = from; n < to; n += 10_000) await sensor.write(numberedLines(n, n + 10_000));
    await gateway.statusWhere(({ upstreams }) => upstreams[0].pending === to);
    assert.ok(peakBytes(gateway) < peakBytes(bare) + 40 * MB, `${peakBytes(gateway) / MB} MB while it fills`);
    await gateway.stop();
    const beforeMs = performance.now();
    gateway = await startGateway(offline, { folder });
    starts.push({
      waiting: to,
      ms: Math.round(performance.now() - beforeMs),
      bytesRead: figure(gateway, 'io', 'rchar'),
    });
  }
  // A start reads the last segment, which is at most 4 MB, and the program itself.
  assert.ok(starts[1].bytesRead < starts[0].bytesRead + 5 * MB, JSON.stringify(starts));
  await gateway.statusWhere(({ upstreams }) => upstreams[0].backlog_age_s > 0);
  await gateway.stop();

  const sink = await startSink();
  gateway = await startGateway(config(sink.url), { folder });
  await waitFor(
    () => `the backlog; ${sink.inOrder} came`,
    () => sink.inOrder === COUNT,
    300_000,
  );
  const { upstreams } = await gateway.statusWhere((status) => status.upstreams[0].pending === 0);
  assert.equal([upstreams[0].delivered, upstreams[0].connects], [COUNT, 1]);
  const overMb = (peakBytes(gateway) - peakBytes(bare)) / MB;
  console.log(`Drained in bare Node + ${overMb.toFixed(1)} MB. Starts: ${JSON.stringify(starts)}`);
  assert.ok(overMb < 40, `bare Node + ${overMb} MB`);
});

test.run();
