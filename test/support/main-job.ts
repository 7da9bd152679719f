import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startGateway } from './gateway.ts';
import { startMosquitto } from './mosquitto.ts';
import { subscribe } from './mqtt.ts';
import { plugIn } from './serial.ts';

const READINGS = 200;

/** For `startGateway`. A wrapper is given this process's Node, and this one puts the command `node` in its place. */
export const wrapperFor = (node) => ['sh', '-c', `shift; exec ${node.map((word) => `'${word}'`).join(' ')} "$@"`, 'sh'];

/**
 * Has a gateway carry a sensor's readings to a Mosquitto, checks that all arrive in order, and stops it. `node` is the
 * command that runs the file; the other options are `startGateway`'s.
 */
export async function carryReadings({ node = [process.execPath], baud = 115200, ...options } = {}) {
  const [sensor, cloud] = [plugIn(), await startMosquitto()];
  const inCloud = await subscribe(cloud.port, 'ferrule/test/dev/boiler/up');
  const device = `[[device]]\nname = "boiler"\npath = "${sensor.path}"\nbaud = ${baud}\nformat = "json"\n`;
  const wrapper = wrapperFor(node);
  const gateway = await startGateway(`${device}[[upstream]]\nurl = "${cloud.url}"\n`, { ...options, wrapper });
  await gateway.statusWhere(({ devices }) => devices[0].state === 'online');

  const sent = Array.from({ length: READINGS }, (_, n) => ({ n, text: 'é' }));
  await sensor.write(sent.map((reading) => `${JSON.stringify(reading)}\r\n`).join(''));
  assert.equal(
    (await inCloud.first(READINGS)).map(({ json }) => json.data),
    sent,
  );
  const status = await gateway.status();
  assert.is(await gateway.stop(), 0);
  return { gateway, sensor, status };
}

export function unpackedAddons(gateway) {
  const folder = join(gateway.data, 'addons');
  return readdirSync(folder, { recursive: true }).flatMap((path) => (path.endsWith('.node') ? join(folder, path) : []));
}
