/**
 * The control socket in the data folder, which carries the API for the command line. Whoever can open the socket is
 * trusted, so only its owner and group can. A call is one line of JSON, `{command, ...arguments}`. The answer is any
 * number of lines `{item}`, then `{result}` or `{error, exitCode}`.
 */
import { createServer, type Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import type { Api, CommandName, CommandRequest, ItemOf, ResultOf } from '../api/commands.ts';
import type { Status } from '../api/status.ts';
import { describeError, errorCode, UserError } from '../base/errors.ts';
import { LineSplitter } from '../base/line-splitter.ts';
import { bindInFolder, connectInFolder, isListening } from './folder-socket.ts';
import { drained } from './socket-transport.ts';

const SOCKET_NAME = 'control.sock';
const MAX_REQUEST_LENGTH = 4 * 2 ** 20;
/** Of one line, which may hold the largest MQTT message in base64. */
const MAX_ANSWER_LENGTH = 400 * 2 ** 20;
const MAX_CALLS = 64;

type Reply<Name extends CommandName> = {
  item: ItemOf<Name>;
  result?: ResultOf<Name>;
  error?: string;
  exitCode?: number;
};

/** No gateway has the folder, as opposed to one that cannot be reached. */
export class NotRunning extends UserError {}

function onLines(socket: Readable, maxLength: number, handle: (line: string) => void): void {
  const onLine = (bytes: Buffer, start: number, end: number): void => handle(bytes.toString('utf8', start, end));
  const lines = new LineSplitter({ onLine, onOverlong: () => socket.destroy() }, maxLength);
  socket.on('data', (bytes: Buffer) => lines.push(bytes));
}

/** Carries out a call with the owner's rights, writes its answer, and ends the stream. */
export async function answerCall(socket: Writable, readCall: () => unknown, api: Api, clientId: string): Promise<void> {
  const send = (reply: object): boolean => socket.writable && socket.write(`${JSON.stringify(reply)}\n`);
  const closed = new Promise<void>((resolve) => socket.once('close', () => resolve()));

  try {
    const { command, ...args } = readCall() as { command: CommandName };
    const emit = (item: unknown): boolean => send({ item });
    const backlog = (): number => socket.writableLength;
    const caller = { identity: { clientId, trusted: true }, emit, backlog, drained: () => drained(socket), closed };
    send({ result: (await api.call(command, args, caller)) ?? null });
  } catch (error) {
    send({ error: describeError(error), exitCode: error instanceof UserError ? error.exitCode : 1 });
  }
  socket.end();
}

/** Listens, in a folder that this process has locked. Returns the function that stops it. */
export async function serveControl(folder: string, api: Api): Promise<() => void> {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
    onLines(socket, MAX_REQUEST_LENGTH, (line) => void answerCall(socket, () => JSON.parse(line), api, '$control'));
  });
  server.maxConnections = MAX_CALLS;
  server.on('error', () => {});
  const close = await bindInFolder(server, folder, SOCKET_NAME);
  return () => {
    close();
    for (const socket of sockets) socket.destroy();
  };
}

export function isAnswering(folder: string): Promise<boolean> {
  return isListening(folder, SOCKET_NAME);
}

/**
 * Calls the gateway that runs in `folder`. A call with `onItem` may take any time; any other times out. Items
 * are read no faster than `output` takes what is written to it.
 */
export async function callGateway<Name extends CommandName>(
  folder: string,
  request: CommandRequest<Name>,
  onItem?: (item: ItemOf<Name>) => void,
  output?: Writable,
): Promise<ResultOf<Name>> {
  const line = `${JSON.stringify(request)}\n`;
  if (Buffer.byteLength(line) > MAX_REQUEST_LENGTH)
    throw new UserError('that is too large for the control socket. Use MQTT.');
  const socket = await connectInFolder(folder, SOCKET_NAME).catch((error: unknown) => {
    if (errorCode(error) === 'EACCES') {
      throw new UserError(`cannot reach the gateway in ${folder}: permission denied. Use sudo, or join its group.`);
    }
    throw new NotRunning(`not running (data folder ${folder}). Start it, or name its folder with --data or -c.`);
  });
  socket.write(line);
  if (onItem === undefined)
    socket.setTimeout(30_000, () => socket.destroy(new UserError('the gateway does not answer')));
  return readAnswer<Name>(socket, onItem, output);
}

/** Reads a call's answer, no faster than `output` takes what is written to it, and destroys the stream. */
export function readAnswer<Name extends CommandName>(
  answer: Readable,
  onItem?: (item: ItemOf<Name>) => void,
  output?: Writable,
): Promise<ResultOf<Name>> {
  const resume = (): void => void answer.resume();
  return new Promise<ResultOf<Name>>((resolve, reject) => {
    answer.on('error', (error) => error instanceof UserError && reject(error));
    answer.on('close', () => reject(new UserError('the gateway stopped')));
    onLines(answer, MAX_ANSWER_LENGTH, (line) => {
      try {
        const reply = JSON.parse(line) as Reply<Name>;
        if (reply.error !== undefined) throw new UserError(reply.error, reply.exitCode);
        if ('result' in reply) resolve(reply.result as ResultOf<Name>);
        else if (!answer.destroyed) onItem?.(reply.item);
      } catch (error) {
        reject(error);
        answer.destroy();
      }
      if (output?.writableNeedDrain === true) answer.pause();
    });
    output?.on('drain', resume);
  }).finally(() => {
    output?.off('drain', resume);
    answer.destroy();
  });
}

/** The owner is never given a restricted status. */
export function gatewayStatus(folder: string): Promise<Status> {
  return callGateway(folder, { command: 'status' }) as Promise<Status>;
}
