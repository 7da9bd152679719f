import { spawn, type ChildProcess, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { existsSync } from 'node:fs';
import { describeError, errorCode } from '../base/errors.ts';
import { quote } from '../base/logger.ts';
import { writeToStream } from '../platform/socket-transport.ts';
import type { Receiver, Transport } from '../platform/transport.ts';
import type { ComponentConfig } from './config.ts';

/** All that a child gets of the gateway's environment, which may hold secrets, or say where they are. */
const INHERITED = /^(PATH|HOME|USER|LOGNAME|LANG|LANGUAGE|LC_[A-Z]+|TZ|TMPDIR)$/;

/**
 * A gateway that is killed cannot kill its children, and one that hangs never notices its input close. So each child has
 * a reaper: a shell that reads the child's process group, and kills the group when the gateway's pipe to it closes.
 */
const REAPER = 'read group && { read _; kill -s KILL -- "-$group"; }';

/** After a child has ended, how long its pipes may be held open by something that left its group. */
const PIPE_GRACE_MS = 1000;

/** A component's program, in a process group of its own. As a transport, it carries the program's stdin and stdout. */
export class ComponentProcess implements Transport {
  readonly address = 'local';
  private readonly reaper: ChildProcess;
  private readonly child: ChildProcessWithoutNullStreams;
  private hasExited = false;

  /** May throw, if the system refuses at once. */
  constructor(
    private readonly config: ComponentConfig,
    private readonly onStderr: (bytes: Buffer) => void,
  ) {
    const [program, ...args] = config.command;
    const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
    const env = { ...Object.fromEntries(inherited), ...config.env };
    this.reaper = spawn('/bin/sh', ['-c', REAPER], { env: {}, stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    this.reaper.on('error', () => this.destroy()).stdin?.on('error', () => {});
    try {
      this.child = spawn(program, args, { cwd: config.folder, env, detached: true });
    } catch (error) {
      this.reaper.kill('SIGKILL');
      throw error;
    }
    if (this.child.pid !== undefined) this.reaper.stdin?.write(`${this.child.pid}\n`);
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  /** The error given to `onClose` says how the program ended, in words that follow "it". */
  start(receiver: Receiver): void {
    const { child } = this;
    let failure: string | undefined;
    child.on('error', (error) => (failure = `cannot be started: ${this.explain(error)}`));
    child.on('close', (code, signal) => {
      this.reaper.kill('SIGKILL');
      receiver.onClose(new Error(failure ?? (code === null ? `was killed by ${signal}` : `exited with code ${code}`)));
    });
    if (child.pid === undefined) return;
    child.stdin.on('error', () => {});
    child.stdout.on('data', (chunk: Buffer) => receiver.onBytes(chunk, 0, chunk.length));
    child.stderr.on('data', this.onStderr);
    child.on('exit', () => {
      this.destroy();
      this.hasExited = true;
      setTimeout(() => [child.stdout, child.stderr].forEach((pipe) => pipe.destroy()), PIPE_GRACE_MS).unref();
    });
  }

  write(bytes: Buffer, done: () => void): boolean {
    return this.pid === undefined || writeToStream(this.child.stdin, bytes, done);
  }

  setPaused(paused: boolean): void {
    if (this.pid === undefined) return;
    if (paused) this.child.stdout.pause();
    else this.child.stdout.resume();
  }

  /** Asks the program to stop. */
  end(): void {
    if (this.pid !== undefined) this.child.stdin.end();
    this.signal('SIGTERM');
  }

  destroy(): void {
    this.signal('SIGKILL');
  }

  /** Signals the whole group. After the exit no signal is sent, since the pid may have been reused. */
  private signal(name: NodeJS.Signals): void {
    try {
      if (this.pid !== undefined && !this.hasExited) process.kill(-this.pid, name);
    } catch {
      // All of the group have ended.
    }
  }

  private explain(error: Error): string {
    const { command, folder } = this.config;
    if (!existsSync(folder)) return `there is no folder ${folder}`;
    if (errorCode(error) === 'ENOENT') return `there is no program ${quote(command[0])}, or no interpreter for it`;
    return `${quote(command[0])}: ${describeError(error)}`;
  }
}
