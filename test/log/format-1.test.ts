/**
 * test/fixtures/format-1 is a data folder that Ferrule wrote in format version 1, and that every release must open. Never
 * write it again: a new format gets a folder of its own.
 *
 * Its first run read readings 0 and 1; the cloud took one and refused the other; and it was killed. The second had no
 * cloud, and started with a clock that was three days behind and was set between readings 2 and 3.
 */
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { generate } from 'mqtt-packet';
import * as assert from 'uvu/assert';
import { Cloud } from '../support/cloud.ts';
import { listener, startGateway } from '../support/gateway.ts';
import { subscribe } from '../support/mqtt.ts';
import { connectTo } from '../support/network.ts';
import { tempFolder, test } from '../support/suite.ts';
import { upstreamTo } from '../support/uplink.ts';

const SERIES = '0jlq8x';
const READINGS = [
  { ts: 1798191174374, seq: 1, series: SERIES, data: { n: 0 } },
  { ts: 1798191174374, seq: 2, series: SERIES, data: { n: 1 } },
  { ts: 1798191177122, seq: 1048577, series: SERIES, data: { n: 2 } },
  { ts: 1798191178085, seq: 1048578, series: SERIES, data: { n: 3 } },
];

test('a data folder of format 1 opens whole', async () => {
  const [folder, cloud] = [tempFolder(), await new Cloud().listen()];
  cpSync('test/fixtures/format-1', join(folder, 'data'), { recursive: true });
  const config = `${listener()}${upstreamTo(cloud.url, 'out = ["dev/+/up", "data/#"]')}[storage]\nhistory = "36500d"`;
  const gateway = await startGateway(config, { folder });
  const printed = async (...words) =>
    (await gateway.cli(...words)).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));

  // The cursor, the backlog with its corrected time, and a message's properties.
  const [upstream] = (await gateway.statusWhere(({ upstreams }) => upstreams[0].pending === 0)).upstreams;
  assert.equal([upstream.accepted, upstream.delivered, upstream.dropped], [5, 4, { 'set-aside': 1 }]);
  assert.equal(cloud.json(), READINGS.slice(2));
  const { payload, properties } = cloud.messages.find(({ topic }) => topic.endsWith('data/raw'));
  assert.equal(
    [[...payload], properties.contentType, properties.userProperties.site],
    [[0, 0xfe, 0xff], 'application/octet-stream', 'B2'],
  );
  assert.ok(properties.messageExpiryInterval > 0);

  // History, and what was set aside.
  assert.equal(
    (await printed('stream', 'read', '--device', 'boiler')).map(({ body }) => body),
    READINGS,
  );
  const [refused] = await printed('upstream', 'refused', '--json');
  assert.equal([JSON.parse(refused.payload), refused.reason], [READINGS[1], 'the broker refused it: not authorized']);

  // A declared stream, with its channel one message in.
  const [job] = await printed('stream', 'get', 'jobs', 'printer');
  assert.equal([job.offset, job.tag, job.body], [1, 'a4', 'page two']);

  // A retained message; and a stored session, which is present and is sent its queue.
  assert.is((await (await subscribe(gateway.port(), 'settings/mode')).first(1))[0].text, 'eco');
  const reader = await connectTo(gateway.port());
  reader.write(generate({ cmd: 'connect', clientId: 'reader', clean: false }));
  assert.equal([...(await reader.take(4))], [0x20, 2, 1, 0]);
  assert.match((await reader.take(21)).toString('latin1'), /^\x34[^]+alarms\/door[^]{2}open$/);

  assert.is((await gateway.status()).storage.damaged_bytes, 0);
  assert.is(await gateway.stop(), 0);
});

test.run();
