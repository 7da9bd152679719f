import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ConfigFlags, parseConfig } from '../app/config/load.ts';
import type { Config } from '../app/config/schema.ts';
import { readToml } from '../app/config/toml.ts';
import { Gateway } from '../app/gateway.ts';
import { every } from '../base/clock.ts';
import { type Logger, printable } from '../base/logger.ts';
import { SystemClock } from '../platform/clock.ts';
import { openPty } from '../platform/pty.ts';
import { Addons } from '../platform/addons.ts';
import { loadHelper } from '../platform/helper.ts';

const SILENT: Logger = { info: () => {}, warn: () => {}, error: () => {} };

/** A slow wave with a little noise on it. */
function wave(middle: number, swing: number, periodS: number): number {
  const phase = (Date.now() / 1000 / periodS) * 2 * Math.PI;
  return Number((middle + swing * (Math.sin(phase) + (Math.random() - 0.5) / 8)).toFixed(1));
}

const SENSORS = {
  boiler: () => ({ flow: wave(62, 6, 90), return: wave(45, 3, 90), burner: wave(0, 1, 90) < 0.5 }),
  greenhouse: () => ({ temp: wave(21, 2, 240), rh: wave(58, 9, 170) }),
};

export interface Demo {
  config: () => Config;
  onStarted: (gateway: Gateway) => void;
  stop: () => Promise<void>;
}

function addressOf(gateway: Gateway, wanted: string): string | undefined {
  const listeners = gateway.status().listeners as { protocol: string; bind: string }[];
  return listeners.find(({ protocol }) => protocol === wanted)?.bind;
}

function printMessages(gateway: Gateway, label: string, filter: string): void {
  const link = gateway.services.broker.connect(
    { clientId: '$demo', trusted: true },
    { deliver: (message) => console.log(printable(`${label} ${message.topic.name} ${message.payload().toString()}`)) },
  );
  link.subscribe(filter, { qos: 0 });
}

function subscribeCommand(address: string, filter: string): string {
  return `mosquitto_sub -v -h ${address.replace(/:(\d+)$/, ' -p $1')} -t '${filter}'`;
}

/** Simulated sensors on pseudo-terminals, and unless an upstream is given, a second Ferrule as the cloud. */
export async function startDemo(flags: ConfigFlags): Promise<Demo> {
  const clock = new SystemClock();
  const folder = mkdtempSync(join(tmpdir(), 'ferrule-demo-'));
  const helper = loadHelper(new Addons(join(folder, 'addons'), SILENT));
  const sensors = await Promise.all(
    Object.entries(SENSORS).map(async ([name, read]) => ({ name, read, pty: await openPty(helper) })),
  );
  const cloudDocument = { id: 'cloud', discover: false, storage: { memory: true }, listener: { bind: '127.0.0.1:0' } };
  const cloudConfig = parseConfig(cloudDocument, { data: join(folder, 'cloud') });
  const cloud = flags.upstream === undefined ? await Gateway.start(cloudConfig, clock, SILENT) : undefined;
  const cloudAddress = cloud && addressOf(cloud, 'mqtt');

  const config = (): Config => {
    // Only a config that is named: the demo must not take over the ports and data of a gateway that is installed.
    const file = flags.config === undefined ? {} : readToml(flags.config);
    const simulated = sensors.map(({ name, pty }) => ({ name, path: pty.path, baud: 115200 }));
    const device = [...[file.device ?? []].flat(), ...simulated];
    const upstream = flags.upstream ?? `mqtt://${cloudAddress}`;
    return parseConfig(
      { id: 'demo', data_dir: join(folder, 'gateway'), ...file, device },
      { ...flags, upstream },
      flags.config,
    );
  };

  const onStarted = (gateway: Gateway): void => {
    const [local, dashboard] = [addressOf(gateway, 'mqtt'), addressOf(gateway, 'http')];
    const hints = [
      'Two simulated sensors are printing to serial ports. Press Ctrl-C to stop.',
      cloudAddress && `  Subscribe in the cloud:   ${subscribeCommand(cloudAddress, 'ferrule/#')}`,
      local && `  Subscribe on the gateway: ${subscribeCommand(local, 'dev/#')}`,
      dashboard && `  See the dashboard:        http://${dashboard}/`,
      `  See the state:            ${process.argv[1]} status --data ${gateway.config.data_dir}`,
    ];
    console.log(`\n${hints.filter(Boolean).join('\n')}\n`);
    if (cloud === undefined) printMessages(gateway, 'gateway:', 'dev/+/up');
    else printMessages(cloud, 'cloud:', 'ferrule/+/dev/+/up');
    every(clock, 1000, () => sensors.forEach(({ pty, read }) => pty.write(`${JSON.stringify(read())}\r\n`)));
  };

  const stop = async (): Promise<void> => {
    await cloud?.stop();
    for (const { pty } of sensors) pty.close();
    rmSync(folder, { recursive: true, force: true });
  };
  return { config, onStarted, stop };
}
