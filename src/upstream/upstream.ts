import type { IConnectPacket } from 'mqtt-packet';
import type { Clock, Timer } from '../base/clock.ts';
import { describeError } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import type { TopicTable } from '../base/topic-table.ts';
import type { Broker } from '../core/broker.ts';
import type { Link } from '../core/link.ts';
import type { Channel } from '../log/channel.ts';
import type { Storage } from '../log/storage.ts';
import type { Stream } from '../log/stream.ts';
import { Connection, type Network, type Transport } from '../platform/connection.ts';
import type { Destination } from '../platform/dial.ts';
import type { UpstreamConfig } from './config.ts';
import { Session, type SessionOwner } from './session.ts';

const FIRST_RETRY_MS = 500;
const STOP_PATIENCE_MS = 3000;

export interface UpstreamContext {
  readonly id: string;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly limits: Limits;
  readonly topics: TopicTable;
  readonly broker: Broker;
  readonly storage: Storage;
  readonly journal: Stream;
  readonly network: Network;
  readonly random: () => number;
  readonly dial: (destination: Destination) => Promise<Transport>;
}

export interface UpstreamStatus {
  name: string;
  state: 'connected' | 'connecting' | 'offline';
  url: string;
  /** Why it is not connected. */
  error?: string;
  accepted: number;
  delivered: number;
  pending: number;
  dropped: Record<string, number>;
}

/** A bridge to a cloud broker: a channel on the journal, and the connections that drain it, one after another. */
export class Upstream implements SessionOwner {
  readonly name: string;
  readonly prefix: string;
  readonly filtersIn: readonly string[];
  readonly channel: Channel;
  readonly link: Link;

  private state: UpstreamStatus['state'] = 'connecting';
  private error: string | undefined;
  private session: Session | undefined;
  private retry: Timer | undefined;
  private urlIndex = 0;
  private failures = 0;
  private isStopped = false;
  private readonly stopCapturing: () => void;

  constructor(
    readonly context: UpstreamContext,
    private readonly config: UpstreamConfig,
  ) {
    const { broker, journal } = context;
    const origin = `$upstream/${config.name}`;
    this.name = config.name;
    this.prefix = config.prefix.replaceAll('{id}', context.id);
    this.filtersIn = config.in;
    this.channel = journal.openChannel(origin, { filters: config.out, origin }, journal.wasDamaged ? 0 : undefined);
    this.channel.onReadable = () => this.session?.pump();
    this.link = broker.connect({ clientId: origin, trusted: true });
    this.stopCapturing = broker.capture(journal, config.out);
    void this.connect();
  }

  status(): UpstreamStatus {
    const { name, state, error } = this;
    const { accepted, delivered, pending, dropped } = this.channel;
    return { name, state, url: this.shownUrl(), error, accepted, delivered, pending, dropped: dropped.toJSON() };
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.retry?.cancel();
    await this.session?.stop(STOP_PATIENCE_MS);
    this.channel.rewind();
    this.link.close();
    this.stopCapturing();
  }

  onConnected(): void {
    this.state = 'connected';
    this.error = undefined;
    this.failures = 0;
    this.context.logger.info(`upstream ${this.name}: connected to ${this.shownUrl()}`);
  }

  onEnded(reason: string): void {
    if (this.isStopped) return;
    const { clock, logger, random } = this.context;
    const what = this.state === 'connected' ? 'lost' : 'cannot connect to';
    if (reason !== this.error) {
      logger.warn(`upstream ${this.name}: ${what} ${this.shownUrl()}: ${reason}. Messages wait in the journal.`);
    }
    this.state = 'offline';
    this.error = reason;
    this.session = undefined;
    this.channel.rewind();
    this.urlIndex = (this.urlIndex + 1) % this.config.url.length;
    // Jitter keeps a fleet that lost its broker at one moment from coming back at one moment.
    const delayMs = Math.min(this.config.reconnect_max, FIRST_RETRY_MS * 1.5 ** this.failures++);
    this.retry = clock.after(delayMs * (0.5 + random() / 2), () => void this.connect());
  }

  private url(): URL {
    return new URL(this.config.url[this.urlIndex]);
  }

  /** Without any password. */
  private shownUrl(): string {
    return `${this.url().protocol}//${this.url().host}`;
  }

  private async connect(): Promise<void> {
    const { ca, cert, key } = this.config;
    const { protocol, hostname, port } = this.url();
    const tls = protocol === 'mqtts:' ? { ca, cert, key } : undefined;
    const destination = { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || (tls ? 8883 : 1883)), tls };
    try {
      const transport = await this.context.dial(destination);
      if (this.isStopped) transport.destroy();
      else this.session = new Session(this, new Connection(this.context.network, transport), this.login());
    } catch (error) {
      this.onEnded(describeError(error));
    }
  }

  private login(): IConnectPacket {
    const { config } = this;
    const url = this.url();
    const username = config.username ?? (decodeURIComponent(url.username) || undefined);
    const password = config.password ?? config.password_file?.trim() ?? (decodeURIComponent(url.password) || undefined);
    return {
      cmd: 'connect',
      protocolVersion: 4,
      clean: true,
      clientId: (config.client_id ?? 'ferrule-{id}').replaceAll('{id}', this.context.id),
      keepalive: Math.ceil(config.keep_alive / 1000),
      username,
      password: password === undefined ? undefined : Buffer.from(password),
    };
  }
}
