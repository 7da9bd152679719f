import type { Storage } from '../../log/storage.ts';
import type { Connection } from '../../platform/connection.ts';
import { PUBACK } from '../../wire/mqtt/protocol.ts';
import { writeAck } from '../../wire/mqtt/publish.ts';

/** With this many waiting, the client is not read until the sync is done. */
const MAX_WAITING = 16384;

/** A client's PUBACKs: each only after what it acknowledges is synced, and all in order [MQTT-4.6.0-2]. */
export class Acknowledgements {
  private waiting: number[] = [];
  private isSyncing = false;
  private isPaused = false;

  constructor(
    private readonly connection: Connection,
    private readonly storage: Storage,
    private readonly onFailure: () => void,
  ) {}

  add(packetId: number, wasStored: boolean): void {
    if (wasStored || this.isSyncing || this.waiting.length > 0) this.waiting.push(packetId);
    else writeAck(this.connection, PUBACK, packetId);
  }

  /** Call at the end of each read, so that one sync serves all its packets. */
  sync(): void {
    if (this.waiting.length >= MAX_WAITING && !this.isPaused) {
      this.isPaused = true;
      this.connection.pause();
    }
    if (this.isSyncing || this.waiting.length === 0) return;
    const batch = this.waiting;
    this.waiting = [];
    this.isSyncing = true;
    this.storage.whenSynced((stored) => {
      if (!stored) return this.onFailure();
      for (const packetId of batch) writeAck(this.connection, PUBACK, packetId);
      if (this.isPaused) this.connection.resume();
      this.isSyncing = this.isPaused = false;
      this.sync();
    });
  }
}
