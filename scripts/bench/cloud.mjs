// A cloud broker that acknowledges everything, and follows readings whose data starts `{"from":DEVICE,"count":N`.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { generate, parser } from 'mqtt-packet';

export const reading = (from, count) => `{"from":${from},"count":${count},"temp":21.5,"rh":40.2,"ok":true}\n`;

export class Cloud {
  /** The count that is due next from each device. */
  next = [];
  taken = 0;
  repeats = 0;
  gaps = 0;
  firstMs = 0;
  lastMs = 0;
  #sockets = new Set();
  #server = createServer({ noDelay: true }, (socket) => this.#serve(socket)).unref();

  async open(port) {
    await once(this.#server.listen(port, '127.0.0.1'), 'listening');
  }

  async close() {
    for (const socket of this.#sockets) socket.destroy();
    await once(this.#server.close(), 'close');
  }

  #serve(socket) {
    let replies = [];
    const options = {};
    const packets = parser().on('packet', ({ cmd, messageId, payload, qos, protocolVersion, subscriptions }) => {
      const reply = (packet) => replies.push(generate({ messageId, ...packet }, options));
      options.protocolVersion ??= protocolVersion;
      if (cmd === 'connect') reply({ cmd: 'connack', returnCode: 0, reasonCode: 0 });
      if (cmd === 'subscribe') reply({ cmd: 'suback', granted: subscriptions.map(() => 1) });
      if (cmd === 'pingreq') reply({ cmd: 'pingresp' });
      if (cmd !== 'publish') return;
      if (qos > 0) replies.push(Buffer.from([0x40, 2, messageId >> 8, messageId]));
      const [, from, count] = /"from":(\d+),"count":(\d+)/.exec(payload) ?? [];
      if (from !== undefined) this.#take(Number(from), Number(count));
    });
    this.#sockets.add(socket);
    socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
    socket.on('data', (chunk) => {
      packets.parse(chunk);
      socket.write(Buffer.concat(replies));
      replies = [];
    });
  }

  #take(from, count) {
    const due = this.next[from] ?? 0;
    if (count < due) {
      this.repeats++;
      return;
    }
    if (count > due) this.gaps++;
    this.next[from] = count + 1;
    this.taken++;
    this.lastMs = performance.now();
    this.firstMs ||= this.lastMs;
  }
}
