import { once } from 'node:events';
import { connect } from 'node:net';
import * as assert from 'uvu/assert';
import { listener, startGateway } from '../support/gateway.ts';
import { subscribe } from '../support/mqtt.ts';
import { cleanUp, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const KB = 1024;

/** Opens a WebSocket, and sends 400 KB of a message that claims 512 KB. */
async function halfSend(port, origin) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  cleanUp(() => void socket.destroy());
  const headers = [
    'GET /frontend HTTP/1.1',
    'Host: localhost',
    `Origin: ${origin}`,
    'Connection: Upgrade',
    'Upgrade: websocket',
    'Sec-WebSocket-Version: 13',
    `Sec-WebSocket-Key: ${Buffer.alloc(16).toString('base64')}`,
  ];
  socket.write(`${headers.join('\r\n')}\r\n\r\n`);
  assert.match(String(await once(socket, 'data')), '101');
  socket.write(Buffer.concat([Buffer.from('82ff000000000008000000000000', 'hex'), Buffer.alloc(400 * KB)]));
  return socket.resume();
}

test('half-sent messages count against one budget on every WebSocket listener, and give it back', async () => {
  const protocols = ['zbus', 'forward-ws', 'mqtt-ws'];
  const limits = '[limits]\ntotal_buffer = "1MB"\nlogin_timeout = "10m"\n';
  const gateway = await startGateway(protocols.map((protocol) => listener(protocol)).join('') + limits);
  for (const protocol of protocols) {
    const origins = [0, 1, 2, 3, 4].map((i) => (protocol === 'forward-ws' ? `peer${i}` : 'http://localhost'));
    const sockets = await Promise.all(origins.map((origin) => halfSend(gateway.port(protocol), origin)));
    await waitFor(`${protocol} to cut off all but two`, () => sockets.filter(({ closed }) => closed).length >= 3);
    for (const socket of sockets) socket.end();
    await waitFor('the rest to close', () => sockets.every(({ closed }) => closed));
  }
  const { client, first } = await subscribe(`ws://127.0.0.1:${gateway.port('mqtt-ws')}`, 't');
  await client.publishAsync('t', Buffer.alloc(800 * KB), { qos: 1 });
  assert.is((await first(1))[0].payload.length, 800 * KB);
  assert.match(gateway.stderr, 'no room for its input');
});

test.run();
