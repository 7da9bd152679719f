import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { callGateway } from '../../src/platform/control.ts';
import { run, start } from './process.ts';
import { tempFolder } from './suite.ts';
import { waitFor } from './wait.ts';

export const FERRULE = resolve('dist/ferrule.cjs');

/** A `[[listener]]` on a loopback port that the system picks. */
export function listener(protocol = 'mqtt', more = '') {
  return `[[listener]]\nprotocol = "${protocol}"\nbind = "127.0.0.1:0"\n${more}\n`;
}

/** Runs a command of the built file to its end. */
export function ferrule(args, options = {}) {
  return run(process.execPath, [FERRULE, ...args], options);
}

/** Unless the config says otherwise, a test's gateway is "test", adopts no real device and takes no well-known port. */
function withDefaults(config) {
  const defaults = { id: '"test"', data_dir: '"data"', discover: 'false', listener: '[]' };
  const top = config.split(/^\s*\[/m)[0];
  const isSet = (key) => new RegExp(`^\\s*${key} *=`, 'm').test(top) || config.includes(`[[${key}]]`);
  const lines = Object.entries(defaults).map(([key, value]) => (isSet(key) ? '' : `${key} = ${value}\n`));
  return lines.join('') + config;
}

/**
 * Runs the built file on this config, in `folder` (give the same one to restart on the same data), and resolves once it
 * is running. `wrapper` is a command to run it under.
 */
export async function startGateway(config, { folder = tempFolder(), env = {}, file = FERRULE, wrapper = [] } = {}) {
  const configFile = join(folder, 'ferrule.toml');
  const data = join(folder, 'data');
  writeFileSync(configFile, withDefaults(config));
  const [program, ...args] = [...wrapper, process.execPath, file, 'run', '-c', configFile];
  const running = start(program, args, { cwd: folder, env });
  await running.printed(/is running as/);
  const call = (command, more?, onItem?) => callGateway(data, { command, ...more }, onItem);
  return Object.assign(running, {
    folder,
    data,
    configFile,
    call,
    status: () => call('status'),
    cli: (...words) => ferrule([...words, '-c', configFile]),
    /** The port of the protocol's first listener, or of a later one. */
    port: (protocol = 'mqtt', index = 0) =>
      Number(
        [...running.stderr.matchAll(new RegExp(`(?<![\\w-])${protocol}: listening on \\S+:(\\d+)`, 'g'))][index][1],
      ),
    /** Resolves to the first status that passes. */
    async statusWhere(passes) {
      let status;
      await waitFor(
        () => `a status where ${passes}; the last was ${JSON.stringify(status)}\n${running.stderr.slice(-2000)}`,
        async () => passes((status = await call('status'))),
      );
      return status;
    },
    /** Resolves to the line that the gateway answers with. */
    reload(newConfig = config) {
      const from = running.stderr.length;
      writeFileSync(configFile, withDefaults(newConfig));
      running.child.kill('SIGHUP');
      return waitFor(
        'the reload',
        () => /^.*(reloaded the config|not reloaded).*$/m.exec(running.stderr.slice(from))?.[0],
      );
    },
  });
}
