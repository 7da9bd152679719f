import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { FERRULE, ferrule, startGateway } from './gateway.ts';
import { startMosquitto } from './mosquitto.ts';
import { start } from './process.ts';
import { cleanUp, tempFolder } from './suite.ts';
import { waitFor } from './wait.ts';

/** The rules that docs/operate/fleet.md gives. */
const ACL = /```text\n(user operator\n[^`]*)```/.exec(readFileSync('docs/operate/fleet.md', 'utf8'))[1];

/** A Mosquitto that keeps each board to its own topics, and an operator's folder with a key and a fleet.toml. */
export async function startFleet() {
  const folder = tempFolder();
  writeFileSync(join(folder, 'acl'), `${ACL}\nuser owner\ntopic readwrite #\n`);
  const broker = await startMosquitto({ settings: `acl_file ${folder}/acl\nset_tcp_nodelay true` });
  await ferrule(['fleet', 'keygen', folder]);
  writeFileSync(join(folder, 'fleet.toml'), `url = "${broker.url}"\nusername = "operator"\nkey = "fleet.key"\n`);
  const cli = (...words) => ferrule(['fleet', ...words], { cwd: folder });
  const list = async () => JSON.parse((await cli('list', '--json')).stdout);
  const upstream = (more = '', url = broker.url) =>
    `[[upstream]]\nurl = "${url}"\nusername = "{id}"\nreconnect_max = "1s"\n${more}\n`;
  const configOf = (
    id,
    { more = '', url = broker.url, allow = ['inspect', 'read', 'config', 'update'], trial = '1m' },
  ) =>
    `id = "${id}"\n[fleet]\npublic_key = "${folder}/fleet.pub"\nallow = ${JSON.stringify(allow)}\ntrial = "${trial}"\n` +
    `${upstream('', url)}${more}`;
  return {
    folder,
    broker,
    cli,
    list,
    upstream,
    privateKey: createPrivateKey(readFileSync(join(folder, 'fleet.key'))),
    begin: (...words) => start(process.execPath, [FERRULE, 'fleet', ...words], { cwd: folder }),
    /** Writes a file in the operator's folder, and returns its name. */
    file(name, text) {
      writeFileSync(join(folder, name), text);
      return name;
    },
    /** Resolves once the broker has the board's report. */
    async board(id, options = {}) {
      const board = await startGateway(configOf(id, options), options);
      await board.statusWhere(({ upstreams: [{ state, in_flight }] }) => state === 'connected' && in_flight === 0);
      return board;
    },
    /** Resolves to the board's entry in the list, once it passes. */
    entryWhere(id, passes) {
      let entry;
      const probe = async () => (entry = (await list()).find((one) => one.id === id)) && passes(entry) && entry;
      return waitFor(() => `an entry where ${passes}; the last was ${JSON.stringify(entry)}`, probe);
    },
  };
}

/** A way to the broker that counts its bytes, and breaks each connection once it has carried `cutAfter` of them. */
export async function startBadLink(port, cutAfter = Infinity) {
  const link = { bytes: 0, cuts: 0, cutAfter };
  const server = createServer((board) => {
    const broker = connect(port, '127.0.0.1');
    let carried = 0;
    const carry = (from, to) => {
      from
        .setNoDelay()
        .on('error', () => {})
        .on('close', () => to.destroy());
      from.on('data', (bytes) => {
        link.bytes += bytes.length;
        if ((carried += bytes.length) <= link.cutAfter) return to.write(bytes);
        link.cuts++;
        return from.destroy();
      });
    };
    carry(board, broker);
    carry(broker, board);
  });
  cleanUp(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(link, { port: server.address().port, url: `mqtt://127.0.0.1:${server.address().port}` });
}
