// Starting, watching and ending the programs that are measured.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { CACHE } from './setup.mjs';

/** A folder for one run, and the processes of that run. It is beside the checkout, since /tmp may be RAM. */
export class Run {
  folder = mkdtempSync(`${CACHE}/run-`);
  #children = [];

  /** Gives `measure` a run, and clears up after it. */
  static async of(measure) {
    const run = new Run();
    try {
      return await measure(run);
    } finally {
      for (const child of run.#children) child.kill('SIGKILL');
      await Promise.all(run.#children.map((child) => child.ended));
      rmSync(run.folder, { recursive: true, force: true });
    }
  }

  /** Writes a file of these lines, and returns its path. */
  write(name, lines) {
    writeFileSync(`${this.folder}/${name}`, `${lines.flat(Infinity).join('\n')}\n`);
    return `${this.folder}/${name}`;
  }

  /** The child gains `ended`, and the last of what it printed as `output` and `errors`. */
  start([program, ...args]) {
    const child = Object.assign(spawn(program, args.map(String), { cwd: this.folder }), { output: '', errors: '' });
    child.stdout.on('data', (chunk) => (child.output = (child.output + chunk).slice(-200_000)));
    child.stderr.on('data', (chunk) => (child.errors = (child.errors + chunk).slice(-2000)));
    child.stdin.on('error', () => {});
    child.ended = once(child, 'close').then(([code]) => code);
    this.#children.push(child);
    return child;
  }

  /** Runs a program that prints JSON. It fails, as the load generators do on any loss or disorder, by its exit code. */
  async json(command) {
    const child = this.start(command);
    if ((await child.ended) !== 0) throw new Error(`${child.output.trim()} ${child.errors.trim()}`.trim());
    return JSON.parse(child.output);
  }
}

export { freePort } from '../lib/free-port.mjs';

export async function until(what, check, seconds = 60) {
  for (const deadline = performance.now() + seconds * 1000; performance.now() < deadline; await sleep(50)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`waited ${seconds} s for ${what}`);
}

export function untilListening(port) {
  return until(`port ${port}`, async () => {
    const socket = connect(port, '127.0.0.1');
    const isOpen = await once(socket, 'connect').catch(() => false);
    socket.destroy();
    return isOpen;
  });
}

/** A process's memory in MB: `VmRSS` for now, `VmHWM` for its peak. */
export function memoryMb(pid, field = 'VmRSS') {
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}

/** The memory of a Node that does nothing. */
export function bareNodeMb() {
  return Run.of(async (run) => {
    const node = run.start([process.execPath, '-e', 'setInterval(() => {}, 1000)']);
    await sleep(1000);
    return memoryMb(node.pid);
  });
}
