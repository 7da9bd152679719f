interface CliCommand {
  usage: string;
  summary: string;
  /** `main` resolves to the exit code. */
  load(): Promise<{ main(args: string[]): Promise<number> }>;
}

export const COMMANDS: Readonly<Record<string, CliCommand>> = {
  run: {
    usage: '[--serial PATH]... [--upstream URL] [--demo]',
    summary: 'Run the gateway. SIGHUP reloads the config, and SIGTERM stops it.',
    load: () => import('./run.ts'),
  },
  check: { usage: '', summary: 'Check the config. Exits with 2 if it is wrong.', load: () => import('./check.ts') },
  reload: {
    usage: '[--clear setup|pushed]',
    summary:
      'Have the running gateway read its config again. If that fails, the old one stays. --clear drops an overlay.',
    load: () => import('./reload.ts'),
  },
  status: {
    usage: '[--json]',
    summary: 'Show the state of the running gateway. Exits with 1 if there is none.',
    load: () => import('./status.ts'),
  },
  doctor: {
    usage: '[--json]',
    summary: 'Check the ports, the clock, the disk and the way to the cloud, and give a fix for each fault.',
    load: () => import('./doctor.ts'),
  },
  sub: {
    usage: 'FILTER [--count N] [--json]',
    summary: 'Print the messages that match a topic filter, as they come.',
    load: () => import('./sub.ts'),
  },
  pub: {
    usage: 'TOPIC TEXT [--retain] [--hex]',
    summary: 'Publish a message, such as a command to dev/NAME/down. With - as TEXT it is read from the input.',
    load: () => import('./pub.ts'),
  },
  export: {
    usage: 'DEVICE [--from TIME] [--to TIME] [--every 1m] [--format csv|xlsx|jsonl]',
    summary: "Write a device's stored readings as a table, in local time. --every gives averages.",
    load: () => import('./export.ts'),
  },
  try: {
    usage: '[--from TIME] [--to TIME]',
    summary: "Print what the config's summaries and rules would have published for the stored readings.",
    load: () => import('./try.ts'),
  },
  summary: {
    usage: 'forget NAME',
    summary: 'Drop the readings that wait for a summary that has left the config.',
    load: () => import('./summary.ts'),
  },
  stream: {
    usage: 'list | read | trace | show | declare | remove | put | get | call | pause | resume | seek | quit ...',
    summary: 'Read history, and work with streams and channels. With no action, it lists their options.',
    load: () => import('./stream.ts'),
  },
  fleet: {
    usage: 'keygen | list | status | doctor | logs | export | tap | config | update | page ...',
    summary:
      "Inspect, configure and update boards through their cloud's broker. With no action, it lists their options.",
    load: () => import('./fleet.ts'),
  },
  passwd: {
    usage: 'USER [--delete] [--file FILE] | --hash-all',
    summary: "Set a user's password, from a prompt or the input; delete a user; or hash the plain-text passwords.",
    load: () => import('./passwd.ts'),
  },
  tap: {
    usage: 'DEVICE [--hex] [--save FILE]',
    summary: "Show a device's raw bytes without disturbing its port, and save them as a recording.",
    load: () => import('./tap.ts'),
  },
  decode: {
    usage: '[FILE] [--format FORMAT | --device NAME | --profile PROFILE] [--hex]',
    summary:
      "Print the readings in a recording, or with no FILE run a profile's own test. Exits with 1 if there are none.",
    load: () => import('./decode.ts'),
  },
  profiles: {
    usage: '[NAME | --json]',
    summary: 'List the built-in profiles of meters and sensors, or print one to copy.',
    load: () => import('./profiles.ts'),
  },
  scan: {
    usage: 'DEVICE|PATH [--format FORMAT] [--baud RATE] [--parity PARITY] [--units 1-10,20] [--timeout TIME] [--json]',
    summary: 'Find the units on a Modbus or M-Bus line, and print config to paste. Exits with 1 if there are none.',
    load: () => import('./scan.ts'),
  },
  component: {
    usage: 'set-aside [NAME] | retry|discard|forget NAME',
    summary:
      'Print, retry or discard the messages that bolts gave up on, or drop the backlog of one that has left the config.',
    load: () => import('./component.ts'),
  },
  release: {
    usage: 'DEVICE [-- COMMAND...]',
    summary: "Free a device's port, such as to flash the board, until COMMAND ends or you press Enter.",
    load: () => import('./release.ts'),
  },
  upstream: {
    usage: 'refused|retry|discard|skip|replay|forget [NAME] [--since TIME] [--json]',
    summary: 'List and retry the messages that a cloud refused, or send it history again.',
    load: () => import('./upstream.ts'),
  },
  unpack: {
    usage:
      '--url URL [--filter FILTER]... [--client-id ID] [--username NAME] [--password-file FILE] [--ca FILE] | FILE',
    summary:
      "Beside the cloud's broker, publish each message of the gateways' packed batches. With FILE, print one batch.",
    load: () => import('./unpack.ts'),
  },
  precompile: {
    usage: '',
    summary:
      'Save compiled code beside this file, for a faster start. The installer does this. Repeat it for a new Node.',
    load: () => import('./precompile.ts'),
  },
  devices: {
    usage: '[--wait SECONDS] [--json]',
    summary: 'List the serial ports, with what each one sends and a config block to paste.',
    load: () => import('./devices.ts'),
  },
};
