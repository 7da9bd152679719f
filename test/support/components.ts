import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { listener, startGateway } from './gateway.ts';
import { subscribe } from './mqtt.ts';
import { tempFolder } from './suite.ts';
import { textlineClient } from './text.ts';

export const EXAMPLES = resolve('docs/examples/components');

/** A new folder that holds what protoc makes of the project's `messages.proto`. */
export function folderWithMessages() {
  const folder = tempFolder();
  execFileSync('protoc', [`--python_out=${folder}`, `--proto_path=${EXAMPLES}`, 'messages.proto']);
  return folder;
}

/** The table of a component that runs test/components/children/scripted.py. */
export function scripted(name, serializer, more = `subscribe = "in/${name}"`) {
  const command = ['/usr/bin/python3', resolve('test/components/children/scripted.py'), serializer];
  const keys = `name = "${name}"\nserializer = "${serializer}"\ncommand = ${JSON.stringify(command)}`;
  return `[[component]]\n${keys}\nenv = { PYTHONPATH = "." }\n${more}\n`;
}

export const LISTENERS = listener('mqtt') + listener('textline');

/** A gateway whose components are all running. `out` hears `calc/#`, and `send` publishes to `in/NAME` in one write. */
export async function startComponents(tables, { folder = folderWithMessages(), env = {} } = {}) {
  const gateway = await startGateway(tables + LISTENERS, { folder, env });
  const out = await subscribe(gateway.port(), 'calc/#');
  const writer = await textlineClient(gateway.port('textline'), {});
  await gateway.statusWhere(({ components }) => components.every(({ state }) => state === 'running'));
  return Object.assign(gateway, {
    out,
    texts: () => out.messages.map(({ text }) => text),
    send: (name, lines) => writer.write(`PUBLISH in/${name}\n${lines.map((line) => `in/${name}>${line}\n`).join('')}`),
    /** Resolves to the first status of the named component that passes. */
    async component(name, passes = Boolean) {
      const named = ({ components }) => components.find((component) => component.name === name);
      return named(await gateway.statusWhere((status) => passes(named(status))));
    },
  });
}

/** A process that has ended and waits to be reaped does not count. */
export function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
