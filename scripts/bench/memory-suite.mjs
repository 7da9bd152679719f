// Peak memory and the longest stall of the event loop, with the default limits, under loads that press on each bound.
import { ferrule, ferruleStatus, listener } from './brokers.mjs';
import { LOADS, returningSessions } from './memory-loads.mjs';
import { freePort, memoryMb, Run, until, untilListening } from './processes.mjs';
import { compare, printComparison, printTargets } from './report.mjs';
import { FERRULE, HERE } from './setup.mjs';

const MAX_MB = 200;
const MAX_STALL_MS = 250;

/** The peaks cover every life of the gateway, and the CPU time the last. The start is not a stall: nothing is served yet. */
function measure(file, load) {
  return Run.of(async (run) => {
    const result = { peak_mb: 0, stall_ms: 0, cpu_ms: 0 };
    let child;
    let atStart;
    async function ask() {
      child.output = '';
      child.kill('SIGUSR2');
      return JSON.parse(await until('its figures', () => child.output));
    }
    async function start(moreConfig = []) {
      const config = [...listener(gateway.port), ...moreConfig];
      child = run.start(ferrule(run, config, [`NODE_OPTIONS=--require ${HERE}/loop-watch.cjs`], file));
      await untilListening(gateway.port);
      await until('the start', () => child.errors.includes('is running as'));
      atStart = await ask();
    }
    async function note() {
      const { stall_ms, cpu_ms } = await ask();
      result.cpu_ms = cpu_ms - atStart.cpu_ms;
      result.stall_ms = Math.max(result.stall_ms, stall_ms);
      result.peak_mb = Math.max(result.peak_mb, memoryMb(child.pid, 'VmHWM'));
    }
    async function restart(moreConfig) {
      await note();
      child.kill();
      await child.ended;
      await start(moreConfig);
    }
    const gateway = { port: await freePort(), sockets: [], restart, status: () => ferruleStatus(run) };
    try {
      await start();
      await load(gateway);
      await note();
      return result;
    } finally {
      for (const socket of gateway.sockets) socket.destroy();
    }
  });
}

export async function memorySuite({ runs, baseline, choose }) {
  const builds = choose({ Ferrule: FERRULE, ...(baseline && { Baseline: baseline }) });
  const results = [];
  for (const [title, load] of Object.entries(LOADS)) {
    results.push([title, await compare(title, builds, runs, (file) => measure(file, load))]);
  }
  printComparison(
    'Peak memory, MB',
    results.map((row) => [...row, 'peak_mb']),
  );
  printComparison(
    'Longest stall, ms',
    results.map((row) => [...row, 'stall_ms']),
  );

  const worst = (key) => Math.max(...results.map(([, { Ferrule }]) => Ferrule?.median(key)));
  const targets = [
    ['Peak memory of the worst load, MB', worst('peak_mb'), '≤', MAX_MB],
    ['Longest stall of the worst load, ms', worst('stall_ms'), '≤', MAX_STALL_MS],
  ];
  for (const [what, isShared] of [
    ['their own', false],
    ['the same', true],
  ]) {
    const title = `CPU for 1,000 sessions ÷ for 250, that return for ${what} messages`;
    const sizes = { few: 250, many: 1000 };
    const { few, many } = await compare(title, sizes, runs, (count) =>
      measure(FERRULE, returningSessions(count, isShared)),
    );
    targets.push([title, many.median('cpu_ms') / few.median('cpu_ms'), '≤', 4]);
  }
  printTargets('Goals for memory', targets);
}
