// A small client for Ferrule's zbus listener, with no dependencies. It runs in Node (18 or later) and in a browser.
//
//   const bus = await connect('tcp://127.0.0.1:15555');     // in a browser: 'ws://127.0.0.1:15555'
//   await bus.command('declare-topic', { topic: 'jobs' });
//   await bus.produce('jobs', 'hello', { tag: 'a.b' });
//   await bus.consume('jobs', (message) => console.log(message.text));
//
// It does not reconnect: when `bus.closed` resolves, connect again. What was not acknowledged then comes again.

const encoder = new TextEncoder();
const decoder = new TextDecoder();

function join(first, second) {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}

/** A body is bytes, text, or any other value, which is sent as JSON. */
function encode(headers, body = '') {
  const isJson = typeof body !== 'string' && !(body instanceof Uint8Array);
  const bytes = body instanceof Uint8Array ? body : encoder.encode(isJson ? JSON.stringify(body) : body);
  const all = { 'content-type': isJson ? 'application/json' : undefined, ...headers, 'content-length': bytes.length };
  const lines = Object.entries(all).flatMap(([name, value]) => (value === undefined ? [] : `${name}: ${value}`));
  if (lines.some((line) => /[\r\n]/.test(line))) throw new Error('a header cannot hold a line break');
  return join(encoder.encode(['GET / HTTP/1.1', ...lines, '', ''].join('\r\n')), bytes);
}

/** The first message in `bytes` and the bytes after it, once all of it is there. */
function decode(bytes) {
  const end = bytes.findIndex((byte, at) => byte === 10 && bytes[at - 2] === 10) + 1;
  if (end === 0) return undefined;
  const [first, ...lines] = decoder.decode(bytes.subarray(0, end - 4)).split('\r\n');
  const headers = Object.fromEntries(lines.map((line) => line.split(/: (.*)/s, 2)));
  const length = end + Number(headers['content-length']);
  if (bytes.length < length) return undefined;
  const body = bytes.subarray(end, length);
  const message = { status: Number(first.split(' ')[1]), headers, body, text: decoder.decode(body) };
  return { message, rest: bytes.subarray(length) };
}

async function openSocket(address, onBytes, onClose) {
  const { protocol, hostname, port } = new URL(address);
  if (protocol === 'tcp:') {
    const socket = (await import('node:net')).connect({ host: hostname, port, noDelay: true });
    await new Promise((resolve, reject) => socket.on('connect', resolve).on('error', reject));
    socket.on('data', onBytes).on('close', onClose);
    return { send: (bytes) => socket.write(bytes), close: () => socket.end() };
  }
  const socket = Object.assign(new WebSocket(address), { binaryType: 'arraybuffer' });
  await new Promise((resolve, reject) => {
    socket.addEventListener('open', resolve);
    socket.addEventListener('error', () => reject(new Error(`cannot connect to ${address}`)));
  });
  socket.addEventListener('message', ({ data }) => onBytes(new Uint8Array(data)));
  socket.addEventListener('close', onClose);
  return socket;
}

/** `login` is `{ appid, token }`, where the listener wants a user and password. */
export async function connect(address, login = {}) {
  const waiting = new Map();
  const handlers = new Map();
  const idPrefix = Math.random().toString(36).slice(2);
  let [lastId, unread, isClosed] = [0, new Uint8Array(), false];
  let resolveClosed;
  const closed = new Promise((resolve) => (resolveClosed = resolve));

  function onMessage(message) {
    const { cmd, id, topic, channel } = message.headers;
    if (cmd === 'stream') return void handlers.get(`${topic}/${channel}`)?.(message);
    if (cmd === 'quit') return socket.close();
    if (message.status === 200) waiting.get(id)?.resolve(message);
    else waiting.get(id)?.reject(Object.assign(new Error(message.text), { status: message.status }));
    waiting.delete(id);
  }

  function onBytes(bytes) {
    unread = join(unread, bytes);
    for (let found; (found = decode(unread)); unread = found.rest) onMessage(found.message);
  }

  function onClose() {
    isClosed = true;
    for (const { reject } of waiting.values()) reject(new Error('the connection has closed'));
    resolveClosed();
  }

  const socket = await openSocket(address, onBytes, onClose);
  const send = (headers, body) => isClosed || socket.send(encode({ ...login, ...headers }, body));
  const ask = ({ id = `${idPrefix}-${++lastId}`, ...headers }, body) =>
    new Promise((resolve, reject) => {
      if (isClosed) throw new Error('the connection has closed');
      send({ ...headers, id }, body);
      waiting.set(String(id), { resolve, reject });
    });
  const valueOf = ({ headers, text }) => (headers['content-type'] === 'application/json' ? JSON.parse(text) : text);

  /** A message is acknowledged when `handle` has finished. If that throws, the message comes again later. */
  async function consume(topic, handle, { channel = topic, window = 1 } = {}) {
    handlers.set(`${topic}/${channel}`, async (message) => {
      try {
        await handle(message);
        send({ cmd: 'ack', topic, channel, offset: message.headers.offset });
      } catch (error) {
        console.error(`offset ${message.headers.offset} of ${topic} is left unacknowledged:`, error);
      }
    });
    await ask({ cmd: 'consume', topic, channel, window });
  }

  async function answer(methods, { headers, text }) {
    const reply = { cmd: 'route', receiver: headers.sender, id: headers.id };
    try {
      const { method, params = [] } = JSON.parse(text);
      if (!Object.hasOwn(methods, method)) return send({ ...reply, status: 404 }, `there is no method ${method}`);
      send(reply, (await methods[method](...params)) ?? null);
    } catch (error) {
      send({ ...reply, status: 500 }, String(error));
    }
  }

  return {
    closed,
    close: () => socket.close(),
    /** Any command that takes JSON, such as declare-topic, declare-channel or trace. */
    command: async (cmd, fields) => valueOf(await ask({ cmd }, fields)),
    /** Resolves to the message's offset, once it is safe from a power cut. */
    produce: async (topic, body, headers) =>
      Number((await ask({ ...headers, cmd: 'produce', topic }, body)).headers.offset),
    consume,
    /** Answers the calls on an RPC stream with an object's methods. */
    serve: (topic, methods) => consume(topic, (request) => answer(methods, request), { window: 16 }),
    call: async (topic, method, ...params) => valueOf(await ask({ cmd: 'produce', topic }, { method, params })),
  };
}
