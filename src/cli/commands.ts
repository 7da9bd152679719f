export interface CliCommand {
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
  status: {
    usage: '[--json]',
    summary: 'Show the state of the running gateway. Exits with 1 if there is none.',
    load: () => import('./status.ts'),
  },
};
