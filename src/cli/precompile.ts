import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cachePath, createCache, isCacheInUse } from 'ferrule:loader';
import { readConfig } from '../app/config/load.ts';
import { ConfigSource } from '../app/config/source.ts';
import { Gateway } from '../app/gateway.ts';
import { claimHost } from '../app/host.ts';
import { every } from '../base/clock.ts';
import { UserError } from '../base/errors.ts';
import { SystemClock } from '../platform/clock.ts';
import { openPty } from '../platform/pty.ts';
import { replaceFile } from '../platform/replace-file.ts';
import { parseArguments } from './arguments.ts';
import { startLocalCloud } from './local-cloud.ts';
import { SILENT, temporaryHelper } from './temporary-addons.ts';

const READING = '{"temp":21.5,"ok":true}\n';
const READING_EVERY_MS = 20;
const TIMEOUT_MS = 60_000;

/** V8 compiles a function when it is first called. So this carries a reading to a cloud, as every start is to do. */
async function carryOneReading(folder: string): Promise<void> {
  const clock = new SystemClock();
  const pty = await openPty(await temporaryHelper());
  const cloud = await startLocalCloud(join(folder, 'cloud'), clock);
  const flags = { config: join(folder, 'ferrule.toml') };
  const tables = `[[device]]\nname = "sensor"\npath = "${pty.path}"\n[[upstream]]\nurl = "mqtt://${cloud.address}"\n`;
  writeFileSync(flags.config, `data_dir = "data"\ndiscover = false\n[[listener]]\nbind = "127.0.0.1:0"\n${tables}`);
  const source = new ConfigSource(
    () => readConfig(flags),
    () => Promise.resolve(),
  );
  const config = source.load();
  const gateway = await Gateway.start(config, await claimHost(config, clock, SILENT), source);
  const sensor = every(clock, READING_EVERY_MS, () => pty.write(READING));
  await new Promise((resolve, reject) => {
    const link = cloud.gateway.services.broker.connect(
      { clientId: '$precompile', trusted: true },
      { deliver: resolve },
    );
    link.subscribe('ferrule/+/dev/sensor/up', { qos: 0 });
    clock.after(TIMEOUT_MS, () => reject(new UserError('no test reading came through. Try `ferrule run --demo`.')));
  });
  sensor.cancel();
  await gateway.stop();
  await cloud.gateway.stop();
  pty.close();
}

export async function main(args: string[]): Promise<number> {
  parseArguments(args, {});
  if (isCacheInUse) {
    console.log(`${cachePath} is up to date.`);
    return 0;
  }
  const folder = mkdtempSync(join(tmpdir(), 'ferrule-precompile-'));
  await carryOneReading(folder).finally(() => rmSync(folder, { recursive: true, force: true }));
  // The service's user has to read what root saves.
  process.umask(0o022);
  await replaceFile(cachePath, createCache(), 0o644);
  console.log(`Saved ${cachePath}`);
  return 0;
}
