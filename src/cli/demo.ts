import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { ConfigFlags, ConfigInput } from '../app/config/load.ts';
import { readToml } from '../app/config/toml.ts';
import type { Gateway } from '../app/gateway.ts';
import { every, type Clock, type Timer } from '../base/clock.ts';
import { textLines } from '../base/line-splitter.ts';
import { printable } from '../base/logger.ts';
import { SystemClock } from '../platform/clock.ts';
import { openPty, type Pty } from '../platform/pty.ts';
import { BOARDS, DEVICE_KEYS, RULE, SUMMARY, type Board } from './demo-sensors.ts';
import { startLocalCloud } from './local-cloud.ts';
import { temporaryHelper } from './temporary-addons.ts';

/** More would push the hints off the screen. */
const MESSAGES_SHOWN = { up: 6, 'summary/#': 1, 'alarm/#': 1 };
const MAX_COMMAND_LENGTH = 200;

interface Demo {
  config: () => ConfigInput;
  onStarted: (gateway: Gateway) => void;
  stop: () => Promise<void>;
}

function addressOf(gateway: Gateway, wanted: string): string | undefined {
  return gateway.status().listeners.find(({ protocol }) => protocol === wanted)?.bind;
}

/** The usual address, or any free port if that is taken, so that the demo can run beside an installed gateway. */
function bindFor(port: number): Promise<string> {
  return new Promise((resolve) => {
    const probe = createServer().on('error', () => resolve('127.0.0.1:0'));
    probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(`127.0.0.1:${port}`)));
  });
}

/** Starts a simulated board, and returns its timer. */
function powerUp(clock: Clock, board: Board, pty: Pty): Timer {
  const commands = textLines(MAX_COMMAND_LENGTH, (line) => line !== '' && board.hear?.(line));
  return every(clock, 1000, () => {
    commands.push(Buffer.from(pty.read()));
    pty.write(`${board.print()}\r\n`);
  });
}

/** Prints the first readings, the first summary and the first alarm. */
function printFirstMessages(gateway: Gateway, label: string, prefix: string): void {
  const left = new Map(Object.entries(MESSAGES_SHOWN).map(([kind, count]) => [`${prefix}dev/+/${kind}`, count]));
  const link = gateway.services.broker.connect(
    { clientId: '$demo', trusted: true },
    {
      deliver: (message, { filter }) => {
        const count = left.get(filter) ?? 0;
        console.log(printable(`${label} ${message.topic.name} ${message.payload().toString()}`));
        left.set(filter, count - 1);
        if (count > 1) return;
        link.unsubscribe(filter);
        if (filter.endsWith('/up'))
          console.log('The readings go on. Subscribe, or open the dashboard, to follow them.');
      },
    },
  );
  for (const filter of left.keys()) link.subscribe(filter, { qos: 0 });
}

function printHints(gateway: Gateway, cloudAddress: string | undefined): void {
  const [local, dashboard] = [addressOf(gateway, 'mqtt'), addressOf(gateway, 'http')];
  const word = (text: string): string => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const ferrule = (command: string): string =>
    `${word(process.argv[1])} ${command} --data ${word(gateway.config.data_dir)}`;
  const subscribe = (address: string, filter: string): string =>
    `mosquitto_sub -v -h ${address.replace(/:(\d+)$/, ' -p $1')} -t '${filter}'`;
  const hints = [
    `Two simulated sensors are printing to serial ports${cloudAddress ? ', and a second Ferrule is the cloud' : ''}. Ctrl-C stops.`,
    dashboard && `  See the dashboard:        http://${dashboard}/`,
    cloudAddress && `  Subscribe in the cloud:   ${subscribe(cloudAddress, 'ferrule/#')}`,
    local && `  Subscribe on the gateway: ${subscribe(local, 'dev/#')}`,
    `  Or with no MQTT client:   ${ferrule("sub 'dev/#'")}`,
    `  Send a command:           ${ferrule("pub dev/boiler/down 'target 70'")}`,
    `  See the state:            ${ferrule('status')}`,
  ];
  console.log(`\n${hints.filter(Boolean).join('\n')}\n`);
}

/** Simulated sensors on pseudo-terminals, and unless an upstream is given, a second Ferrule as the cloud. */
export async function startDemo(flags: ConfigFlags): Promise<Demo> {
  // Only a config that is named: the demo must not take over the ports and data of a gateway that is installed.
  const readFile = (): Record<string, unknown> => (flags.config === undefined ? {} : readToml(flags.config));
  const named = readFile();
  const usual = Object.entries(named.listener === undefined ? { mqtt: 1883, http: 8080 } : {});
  const listener = await Promise.all(usual.map(async ([protocol, port]) => ({ protocol, bind: await bindFor(port) })));

  const clock = new SystemClock();
  const folder = mkdtempSync(join(tmpdir(), 'ferrule-demo-'));
  const helper = await temporaryHelper();
  const sensors = await Promise.all(
    Object.entries(BOARDS).map(async ([name, make]) => ({ name, board: make(), pty: await openPty(helper) })),
  );
  const needsCloud = flags.upstream === undefined && named.upstream === undefined;
  const cloud = needsCloud ? await startLocalCloud(join(folder, 'cloud'), clock) : undefined;
  const cloudAddress = cloud?.address;
  let timers: Timer[] = [];

  return {
    config: () => {
      const file = readFile();
      const simulated = sensors.map(({ name, pty }) => ({ name, path: pty.path, baud: 115200, ...DEVICE_KEYS[name] }));
      const device = [...[file.device ?? []].flat(), ...simulated];
      const upstream = cloudAddress === undefined ? flags.upstream : `mqtt://${cloudAddress}`;
      const document = {
        id: 'demo',
        data_dir: join(folder, 'gateway'),
        listener,
        summary: SUMMARY,
        rule: RULE,
        ...file,
        device,
      };
      return { document, flags: { ...flags, upstream }, path: flags.config };
    },
    onStarted: (gateway) => {
      printHints(gateway, cloudAddress);
      if (cloud === undefined) printFirstMessages(gateway, 'gateway:', '');
      else printFirstMessages(cloud.gateway, 'cloud:', 'ferrule/+/');
      timers = sensors.map(({ board, pty }) => powerUp(clock, board, pty));
    },
    stop: async () => {
      for (const timer of timers) timer.cancel();
      await cloud?.gateway.stop();
      for (const { pty } of sensors) pty.close();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
