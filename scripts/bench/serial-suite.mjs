// The main job: serial ports to a cloud broker, at QoS 1.
import { ferruleWith, GATEWAYS } from './gateways.mjs';
import { bareNodeMb, freePort, Run } from './processes.mjs';
import { compare, figure, printComparison, printTargets } from './report.mjs';
import { CACHE } from './setup.mjs';

/** One run of serialload, which plays both the sensors and the cloud, and checks every delivery. */
export async function carry(run, gateway, ports, load, seconds) {
  const paths = Array.from({ length: ports }, (_, index) => `${run.folder}/tty${index}`);
  const cloudPort = await freePort();
  const flags = ['-p', cloudPort, '-d', run.folder, '-n', ports, '-t', seconds, ...load.split(' ')];
  return run.json([`${CACHE}/serialload`, ...flags, '--', ...(await gateway(run, paths, cloudPort))]);
}

export async function serialSuite({ runs, seconds, choose, baseline }) {
  const all = { ...GATEWAYS, ...(baseline && { Baseline: ferruleWith([], baseline) }) };
  const measure = (title, gateways, load, time) =>
    compare(title, choose(gateways), runs, (gateway) => Run.of((run) => carry(run, gateway, 8, load, time)));
  const flat = await measure('flat out', all, '-r 0', seconds);
  const paced = await measure('paced', all, '-r 50 -c 8', Math.max(5, seconds));
  // V8 first collects what the start left behind after about eight seconds.
  const settled = await measure('settled', { Ferrule: GATEWAYS.Ferrule }, '-r 50 -c 8 -u 12', seconds);
  const bareMb = await bareNodeMb();

  printComparison(`The main job: 8 serial ports to the cloud (bare Node takes ${figure(bareMb)} MB)`, [
    ['Flat out: readings/s', flat, 'per_s'],
    ['Flat out: RSS MB', flat, 'rss_mb'],
    ['Paced: CPU µs a reading', paced, 'cpu_us'],
    ['Paced: median delay µs', paced, 'p50_us'],
    ['Paced: RSS MB', paced, 'rss_mb'],
    ['Paced: PSS MB', paced, 'pss_mb'],
    ['Start to first readings, ms', paced, 'first_ms'],
  ]);

  const of = (results, name, key) => results[name]?.median(key);
  const peers = (results, key) =>
    Object.entries(results).flatMap(([name, samples]) =>
      /^(Ferrule|Baseline)/.test(name) || samples.failure ? [] : samples.median(key),
    );
  const overNodeRed = (name, key) => of(paced, name, key) / of(paced, 'Node-RED', key);
  printTargets('Goals for the main job', [
    ["Rate ÷ the best peer's", of(flat, 'Ferrule', 'per_s') / Math.max(...peers(flat, 'per_s')), '≥', 16],
    ["CPU ÷ the best peer's", of(paced, 'Ferrule', 'cpu_us') / Math.min(...peers(paced, 'cpu_us')), '≤', 0.7],
    ["CPU with no helper ÷ Node-RED's", overNodeRed('Ferrule, no helper', 'cpu_us'), '≤', 0.5],
    ['MB over bare Node, paced', of(paced, 'Ferrule', 'rss_mb') - bareMb, '≤', 20],
    ['MB over bare Node, paced, once settled', of(settled, 'Ferrule', 'rss_mb') - bareMb, '≤', 20],
    ['MB over bare Node, flat out', of(flat, 'Ferrule', 'rss_mb') - bareMb, '≤', 27],
    ["Start ÷ Node-RED's", overNodeRed('Ferrule', 'first_ms'), '≤', 1 / 3],
    ["Start ÷ the baseline's", of(paced, 'Ferrule', 'first_ms') / of(paced, 'Baseline', 'first_ms'), '≤', 0.6],
  ]);
}
