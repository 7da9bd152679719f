import { spawn } from 'node:child_process';
import { cleanUp } from './suite.ts';
import { waitFor } from './wait.ts';

/** Starts a program that is killed when the test ends. `stdout` and `stderr` hold all that it has printed. */
export function start(program, args = [], options = {}) {
  const child = spawn(program, args, { ...options, env: { ...process.env, ...options.env } });
  const running = {
    child,
    pid: child.pid,
    stdout: '',
    stderr: '',
    hasEnded: false,
    /** Resolves to the exit code, or to the name of the signal. */
    ended: new Promise((resolve) => {
      child.on('error', (error) => (running.stderr += error.message));
      child.on('close', (code, signal) => ((running.hasEnded = true), resolve(code ?? signal)));
    }),
    /** Resolves to the match, once either stream has one. */
    printed(pattern) {
      const output = () => running.stdout + running.stderr;
      const what = () => `${pattern} from ${program}, which printed:\n${output().slice(-4000)}`;
      return waitFor(what, () => {
        const match = pattern.exec(output());
        if (match === null && running.hasEnded) throw new Error(`it ended without ${what()}`);
        return match;
      });
    },
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return running.ended;
    },
  };
  child.stdin?.on('error', () => {});
  for (const name of ['stdout', 'stderr'])
    child[name]?.setEncoding('utf8').on('data', (text) => (running[name] += text));
  cleanUp(async () => {
    if (child.kill('SIGKILL')) await new Promise((resolve) => child.once('exit', resolve));
  });
  return running;
}

/** Runs a program to its end, with `options.input` on its stdin. */
export async function run(program, args = [], options = {}) {
  const running = start(program, args, options);
  running.child.stdin?.end(options.input);
  const code = await running.ended;
  return { code, stdout: running.stdout, stderr: running.stderr };
}
