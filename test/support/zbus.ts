import { listener, startGateway } from './gateway.ts';
import { connectTo } from './network.ts';
import { waitFor } from './wait.ts';

export function encodeFrame(headers, body = '') {
  const bytes = Buffer.isBuffer(body) ? body : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  const lines = Object.entries({ ...headers, 'content-length': bytes.length }).filter(
    ([, value]) => value !== undefined,
  );
  const head = `GET / HTTP/1.1\r\n${lines.map(([name, value]) => `${name}: ${value}\r\n`).join('')}\r\n`;
  return Buffer.concat([Buffer.from(head), bytes]);
}

/** The first reply in `bytes`, with its headers as keys beside `status`, `body`, `text` and `json`; and its `length`. */
export function decodeFrame(bytes) {
  const end = bytes.indexOf('\r\n\r\n');
  if (end < 0) return undefined;
  const [first, ...lines] = bytes.toString('utf8', 0, end).split('\r\n');
  const headers = Object.fromEntries(lines.map((line) => /^([^:]+): (.*)$/s.exec(line).slice(1)));
  const length = end + 4 + Number(headers['content-length']);
  if (bytes.length < length) return undefined;
  const body = bytes.subarray(end + 4, length);
  return {
    ...headers,
    length,
    status: Number(first.split(' ')[1]),
    body,
    text: body.toString(),
    get json() {
      return JSON.parse(body);
    },
  };
}

/** A zbus client on any transport. Give it what arrives with `receive`. `login` is added to each request's headers. */
export function zbusOver(write, login = {}) {
  const waiting = new Map();
  let pending = Buffer.alloc(0);
  let lastId = 0;
  const client = {
    /** What came without being a reply: deliveries, above all. */
    pushed: [],
    receive(chunk) {
      pending = Buffer.concat([pending, chunk]);
      for (let frame; (frame = decodeFrame(pending)); pending = pending.subarray(frame.length)) {
        const resolve = frame.cmd === 'stream' ? undefined : waiting.get(frame.id);
        if (resolve === undefined) client.pushed.push(frame);
        else resolve(frame, waiting.delete(frame.id));
      }
    },
    send: (cmd, headers = {}, body?) => write(encodeFrame({ cmd, ...login, ...headers }, body)),
    /** Resolves to the reply, whatever its status. */
    ask(cmd, { id = `request-${++lastId}`, ...headers } = {}, body?) {
      client.send(cmd, { ...headers, id }, body);
      return new Promise((resolve) => waiting.set(id, resolve));
    },
    /** As `ask`, but throws unless the status is 200. */
    async must(cmd, headers?, body?) {
      const reply = await client.ask(cmd, headers, body);
      if (reply.status !== 200) throw new Error(`${cmd}: ${reply.status} ${reply.text}`);
      return reply;
    },
    /** A command that takes and gives JSON. */
    admin: async (cmd, json) => (await client.must(cmd, {}, json)).json,
    /** Produces each body, and resolves to their offsets. */
    produce: (topic, bodies, headers = {}) =>
      Promise.all(
        bodies.map(async (body) => Number((await client.must('produce', { topic, ...headers }, body)).offset)),
      ),
    /** Takes the next `count` of `pushed`. */
    take: (count) =>
      waitFor(
        () => `${count} zbus messages; ${client.pushed.length} came`,
        () => client.pushed.length >= count && client.pushed.splice(0, count),
      ),
    texts: async (count) => (await client.take(count)).map(({ text }) => text),
    ack: ({ topic, channel, offset }) => client.send('ack', { topic, channel, offset }),
  };
  return client;
}

/** A zbus client on a loopback port. */
export async function zbusClient(port, login = {}) {
  const peer = await connectTo(port);
  const client = zbusOver(peer.write, login);
  peer.socket.removeAllListeners('data').on('data', client.receive);
  return Object.assign(client, { write: peer.write, closed: peer.closed, close: () => peer.socket.end() });
}

/** A gateway with a zbus and an MQTT listener. `keys` go in the zbus listener's table. */
export async function startZbus({ config = '', keys = '', ...options } = {}) {
  const gateway = await startGateway(config + listener('zbus', keys) + listener('mqtt'), options);
  return Object.assign(gateway, { connect: (login?) => zbusClient(gateway.port('zbus'), login) });
}

/** A time after all that has been stored, and not after anything that is still to be. */
export async function boundary() {
  const time = Date.now() + 2;
  await waitFor('the clock to move on', () => Date.now() > time);
  return time;
}
