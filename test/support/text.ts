/** Raw clients of the text listeners. Each resolves once the gateway has acted on all that it sent. */
import { connectTo } from './network.ts';
import { waitFor } from './wait.ts';

const commands = (subscribe, publish) =>
  [...subscribe.map((topic) => `SUBSCRIBE ${topic}\n`), ...publish.map((topic) => `PUBLISH ${topic}\n`)].join('');

/** Takes lines until one matches, and returns that one. */
export async function lineMatching(peer, pattern) {
  for (;;) {
    const line = await peer.line();
    if (pattern.test(line)) return line;
  }
}

export async function takeLines(peer, count) {
  const lines = [];
  while (lines.length < count) lines.push(await peer.line());
  return lines;
}

/** Neither Basic nor Textline confirms a command, but both answer a wrong one. */
export async function basicClient(port, { subscribe = [], publish = [] }) {
  const peer = await connectTo(port);
  peer.write(`${commands(subscribe, publish)}?\nSTART\n`);
  await lineMatching(peer, /^COMMANDS/);
  return peer;
}

export async function textlineClient(port, { subscribe = [], publish = [] }) {
  const peer = await connectTo(port);
  peer.write(`${commands(subscribe, publish)}ready?>\n`);
  await lineMatching(peer, /^ERR: .*ready\?/);
  return peer;
}

/** A client that is inside DATA. */
export async function smtpClient(port, { subscribe = [], publish = [] }) {
  const peer = await connectTo(port);
  const envelope = [...subscribe.map((t) => `RECV FROM:<${t}>`), ...publish.map((t) => `RCPT TO:<${t}>`)];
  peer.write(['HELO test', ...envelope, 'DATA', ''].join('\r\n'));
  await lineMatching(peer, /^354 /);
  return peer;
}

export async function ircClient(port, nick, channels = []) {
  const peer = await connectTo(port);
  peer.write(
    [`NICK ${nick}`, `USER ${nick} 0 * :Test`, ...channels.map((c) => `JOIN ${c}`), 'PING ready', ''].join('\r\n'),
  );
  await lineMatching(peer, / PONG .*ready/);
  return peer;
}

/** Sends the head of a request, and resolves when the head of the answer has come, which it holds as `head`. */
export async function httpRequest(port, requestLine, headers = []) {
  const peer = await connectTo(port);
  peer.write([`${requestLine} HTTP/1.1`, 'Host: localhost', ...headers, '', ''].join('\r\n'));
  const length = await waitFor('an answer', () => peer.bytes.indexOf('\r\n\r\n') + 1);
  peer.head = (await peer.take(length + 3)).toString();
  peer.status = Number(peer.head.split(' ')[1]);
  return peer;
}

/** An upload that lasts until its socket ends. */
export function httpUpload(port, topic, headers = []) {
  return httpRequest(port, `PUT /${topic}`, ['Expect: 100-continue', ...headers]);
}
