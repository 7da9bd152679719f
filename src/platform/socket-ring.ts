import { copyBytes, NO_BYTES } from '../base/bytes.ts';
import { Consumer, type RecordSink } from '../ring/consumer.ts';
import { RECORD_HEADER_BYTES, Ring } from '../ring/layout.ts';
import { Producer } from '../ring/producer.ts';

const RING_BYTES = 256 * 1024;
/** The most that one read of a socket gives. */
export const READ_BYTES = 64 * 1024;
/** An empty ring has room for a record of this size, wherever the last record ended. Only a WebSocket sends more. */
const MAX_RECORD_BYTES = RING_BYTES / 2 - RECORD_HEADER_BYTES;
const MAX_SOURCE = 2 ** 30 - 1;

/** One connection's end of the ring. */
export interface RingReader {
  /** The bytes are valid only during the call. */
  onRecord(bytes: Buffer, start: number, end: number): void;
  /** The transport has closed, and no record follows. */
  onEnd(): void;
}

/**
 * The ring between all connections and the core. A record is one read, or one WebSocket message, and its source is
 * the connection. An empty record with the source negated says that the connection has closed.
 */
export class SocketRing implements RecordSink {
  private readonly ring = new Ring(RING_BYTES, 0, ArrayBuffer);
  private readonly producer = new Producer(this.ring, 0);
  private readonly consumer = new Consumer(this.ring);
  private readonly readers = new Map<number, RingReader>();
  private lastSource = 0;
  private unreadBytes = 0;

  /** `onWritten` asks for a call of `drain` at the end of this turn of the event loop. */
  constructor(private readonly onWritten: () => void) {}

  /** Returns the source for the reader's records. */
  add(reader: RingReader): number {
    do this.lastSource = (this.lastSource % MAX_SOURCE) + 1;
    while (this.readers.has(this.lastSource));
    this.readers.set(this.lastSource, reader);
    return this.lastSource;
  }

  /**
   * The ring is drained at once when it is full or holds a whole read. Node reads a busy socket many times in one turn,
   * and all that is read before a pause has to be kept. Not to be called from within a reader.
   */
  write(source: number, bytes: Buffer, start: number, end: number): void {
    const { producer } = this;
    const length = end - start;
    if (length > MAX_RECORD_BYTES) {
      this.drain();
      return this.readers.get(source)?.onRecord(bytes, start, end);
    }
    while (producer.claim(Math.max(1, length)) === 0) this.drain();
    copyBytes(bytes, start, end, this.ring.bytes, producer.start);
    producer.source = source;
    producer.commit(length, 0);
    this.unreadBytes += length;
    if (this.unreadBytes >= READ_BYTES) this.drain();
    else this.onWritten();
  }

  end(source: number): void {
    this.write(-source, NO_BYTES, 0, 0);
  }

  drain(): void {
    this.unreadBytes = 0;
    this.consumer.drain(this);
  }

  onBytes(bytes: Buffer, start: number, end: number): void {
    const { source } = this.consumer;
    if (source > 0) return this.readers.get(source)?.onRecord(bytes, start, end);
    this.readers.get(-source)?.onEnd();
    this.readers.delete(-source);
  }
}
