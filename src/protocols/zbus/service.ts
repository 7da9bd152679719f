import { isUtf8 } from 'node:buffer';
import type { Socket } from 'node:net';
import { Connection, type Transport } from '../../platform/connection.ts';
import { inMessages } from '../../platform/message-transport.ts';
import { showAddress } from '../../platform/server.ts';
import { SocketTransport } from '../../platform/socket-transport.ts';
import { webServer } from '../../platform/web-server.ts';
import { acceptWebSocket, type WebSocketTransport } from '../../platform/websocket.ts';
import { doorOf } from '../door.ts';
import type { ListenerContext, Service } from '../listener.ts';
import { NATIVE_DIALECT } from './dialect-native.ts';
import { RELEASED_DIALECT } from './dialect-released.ts';
import { headEnd, MAX_HEAD_BYTES, writtenLength } from './frames.ts';
import type { Hub } from './hub.ts';
import { needsNoLogin } from './logins.ts';
import { Session } from './session.ts';

/** A connection writes all that has gathered at once, but a WebSocket client reads one frame from each message. */
function oneFramePerMessage(socket: WebSocketTransport): Transport {
  return inMessages(socket, (rest) => {
    const frame = rest.subarray(0, writtenLength(rest));
    socket.sendsText = socket.receivedText && isUtf8(frame);
    return frame;
  });
}

/** Reads just enough to tell whether the socket opens with a WebSocket handshake, and puts it back. */
function sniff(socket: Socket, onKnown: (isWebSocket: boolean) => void): void {
  let seen = Buffer.alloc(0);
  const onData = (chunk: Buffer): void => {
    seen = Buffer.concat([seen, chunk]);
    const end = headEnd(seen, seen.length - chunk.length);
    if (end < 0 && seen.length <= MAX_HEAD_BYTES && 'GET '.startsWith(seen.toString('latin1', 0, 4))) return;
    socket.off('data', onData).pause().unshift(seen);
    onKnown(/^upgrade:[ \t]*websocket[ \t]*\r?$/im.test(seen.toString('latin1', 0, Math.max(0, end))));
  };
  socket.on('data', onData).resume();
}

function localAddress({ localAddress, localPort = 0 }: Socket): string {
  return showAddress({ host: localAddress?.replace(/^::ffff:/, '') ?? 'localhost', port: localPort });
}

export function serveZbus(context: ListenerContext, hub: Hub): Service {
  const { config, clock, limits, network } = context;
  const dialect = config.dialect === '0.11' ? RELEASED_DIALECT : NATIVE_DIALECT;
  const sessions = new Set<Session>();
  let isStopped = false;

  function start(socket: Socket, transport: Transport, deadlineMs: number, host?: string): void {
    if (isStopped) return transport.destroy();
    const session = new Session(hub, context, dialect, {
      connection: new Connection(network, transport),
      door: doorOf(context, socket),
      serverAddress: host ?? localAddress(socket),
      deadlineMs,
    });
    sessions.add(session);
    session.cleanUps.add(() => sessions.delete(session));
  }

  const speakHttp = webServer(context, {
    onUpgrade: (upgrade) =>
      acceptWebSocket(
        upgrade,
        { maxMessageBytes: limits.packet_size + MAX_HEAD_BYTES, subprotocols: ['zbus'] },
        (opened) =>
          start(
            upgrade.socket,
            oneFramePerMessage(opened),
            clock.monotonicMs() + limits.login_timeout,
            upgrade.request.headers.host,
          ),
      ),
  });

  return {
    accept(socket) {
      const door = doorOf(context, socket);
      const deadlineMs = clock.monotonicMs() + limits.login_timeout;
      const timer = clock.after(limits.login_timeout, () => {
        if (!needsNoLogin(door) || hasSpoken) socket.destroy();
      });
      let hasSpoken = false;
      socket.once('data', () => (hasSpoken = true)).once('close', () => timer.cancel());
      sniff(socket, (isWebSocket) => {
        timer.cancel();
        if (isWebSocket) return speakHttp(socket);
        const fromNowMs = clock.monotonicMs() + limits.login_timeout;
        start(socket, new SocketTransport(socket), needsNoLogin(door) ? fromNowMs : deadlineMs);
      });
    },
    stop() {
      isStopped = true;
      for (const session of sessions) session.close();
    },
  };
}
