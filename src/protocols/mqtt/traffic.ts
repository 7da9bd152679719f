/** Totals for `status` and `$SYS`, since the start. */
export class Traffic {
  connected = 0;
  mostConnected = 0;
  publishesIn = 0;
  publishesOut = 0;
  packetsIn = 0;
  /** Those that are not PUBLISH. */
  repliesOut = 0;
  bytesIn = 0;
  private closedBytesOut = 0;
  private readonly open = new Set<{ readonly bytesOut: number }>();

  get bytesOut(): number {
    return [...this.open].reduce((sum, { bytesOut }) => sum + bytesOut, this.closedBytesOut);
  }

  onOpen(connection: { readonly bytesOut: number }): void {
    this.open.add(connection);
  }

  onClose(connection: { readonly bytesOut: number }): void {
    if (this.open.delete(connection)) this.closedBytesOut += connection.bytesOut;
  }
}
