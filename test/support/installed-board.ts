import * as assert from 'uvu/assert';
import { boot, CLOUD_URL, flash, plugSensorInto, put, startCloudFor } from './container.ts';
import { rootWithNode } from './debian.ts';
import { asVersion, layOutRelease } from './release.ts';

export const CONFIG = '/etc/ferrule/ferrule.toml';
export const DROP_IN = '/etc/systemd/system/ferrule.service.d/override.conf';
export const DEVICE = '[[device]]\nname = "boiler"\npath = "/dev/sensor"\nbaud = 115200\nformat = "json"\n';
export const UPSTREAM = `[[upstream]]\nurl = "${CLOUD_URL}"\nreconnect_max = "1s"\n`;

export const upTo = (count) => [...Array(count).keys()];
export const isReading = ({ devices }) => devices[0]?.state === 'online';
export const isWorking = (status) => isReading(status) && status.upstreams[0].state === 'connected';

export function assertFailed({ code, stdout, stderr }, reason) {
  assert.ok(code === 1 && reason.test(stderr), `wanted ${reason}, but it ended with ${code}:\n${stdout}${stderr}`);
}

/** A board with Node, a sensor and a cloud, and release 1.0.0 installed on this config. */
export async function installedBoard(config, { files = {}, login = [] } = {}) {
  const card = await flash(await rootWithNode());
  put(card, CONFIG, config);
  for (const [path, text] of Object.entries(files)) put(card, path, text, 0o600);
  await layOutRelease(`${card}/root/1.0.0`, asVersion('1.0.0'));
  const board = await boot(card);
  const [sensor, cloud] = [await plugSensorInto(board), await startCloudFor(board, login)];
  await cloud.linkUp();
  await board.sh('/root/1.0.0/install.sh');
  await board.statusWhere(isWorking);
  return { card, board, sensor, cloud };
}
