import type { Transport } from './connection.ts';

/**
 * A connection writes all that has gathered at once, but some WebSocket clients read one frame from each message. This
 * cuts each write into messages: `first` returns a view of the first message in `rest`, and the next starts after it.
 */
export function inMessages(socket: Transport, first: (rest: Buffer) => Buffer): Transport {
  return {
    address: socket.address,
    start: (receiver) => socket.start(receiver),
    setPaused: (paused) => socket.setPaused(paused),
    end: () => socket.end(),
    destroy: () => socket.destroy(),
    write(bytes, done) {
      // Messages leave in order, so the last one speaks for all.
      for (let rest = bytes; ;) {
        const message = first(rest);
        rest = rest.subarray(message.byteOffset + message.length - rest.byteOffset);
        if (rest.length === 0) return socket.write(message, done);
        socket.write(message, ignore);
      }
    },
  };
}

function ignore(): void {}
