import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../base/clock.ts';
import { FORBIDDEN, NOT_FOUND, RequestError } from '../base/errors.ts';
import { quote } from '../base/logger.ts';
import { NEVER_EXPIRES, type Message } from '../base/message.ts';
import type { Stream } from '../log/stream.ts';
import type { Calls } from './calls.ts';
import type { DeliveryBudget } from './deliveries.ts';
import { Group, isExclusive, type ChannelSettings, type GroupHost } from './group.ts';
import { CHANNEL_PREFIX, checkName, filtersOf, notStored } from './names.ts';
import { metadataOf } from './metadata.ts';

const MAX_CHANNELS = 256;

const DEFAULT_SETTINGS: ChannelSettings = {
  version: 1,
  tag: '',
  exclusive: false,
  deleteOnExit: false,
  paused: false,
  ackTimeout: 30_000,
  ackRequired: false,
  owner: null,
  startOffset: 0,
  wasConsumed: false,
};

/** What the catalog stores of a stream. */
export interface Declaration {
  version: 1;
  /** The folder of the stream's log. It is a UUID, never made from the stream's name. */
  folder: string;
  rpc: boolean;
  paused: boolean;
  /** In the 0.11 dialect: the mask of a group that is declared with none of its own. */
  groupMask?: number;
  /** The gateway only stores these three fields for the client. `properties` is JSON. */
  properties: string;
  appid: string | null;
  createdTime: number;
}

/** A stream as zbus clients know it: its declaration, and the channels that they have declared on it. */
export class NamedStream implements GroupHost {
  readonly groups = new Map<string, Group>();
  isClosed = false;

  constructor(
    readonly name: string,
    readonly stream: Stream,
    public declaration: Declaration,
    readonly clock: Clock,
    private readonly calls: Calls,
    readonly budget: DeliveryBudget,
  ) {
    for (const [key, channel] of stream.channels) {
      if (!key.startsWith(CHANNEL_PREFIX)) continue;
      // With no settings, a crash came in the middle of declaring it.
      const settings = channel.settings as ChannelSettings | undefined;
      const name = key.slice(CHANNEL_PREFIX.length);
      if (!settings || (settings.deleteOnExit && settings.wasConsumed)) stream.removeChannel(key);
      else this.groups.set(name, new Group(this, name, channel));
    }
  }

  get isPaused(): boolean {
    return this.declaration.paused;
  }

  /** Whether the message has expired, or is a call that nobody waits for. A call that timed out must not run later. */
  isStale(message: Message): boolean {
    if (message.expirySeconds === NEVER_EXPIRES) return false;
    const { sender } = metadataOf(message);
    return sender === undefined ? message.secondsLeft(this.clock) === 0 : this.calls.find(sender) === undefined;
  }

  group(name: string): Group {
    const group = this.groups.get(name);
    if (group !== undefined) return group;
    checkName('channel', name);
    throw new RequestError(NOT_FOUND, `the stream ${quote(this.name)} has no channel ${quote(name)}. Declare it first`);
  }

  /** Makes a channel that starts at `startOffset`, or changes one that exists and keeps its cursor. */
  declareGroup(name: string, changes: Partial<ChannelSettings>, startOffset: number): Group {
    const { stream, groups } = this;
    this.checkOpen();
    checkName('channel', name);
    const known = groups.get(name);
    const settings = { ...(known?.settings ?? DEFAULT_SETTINGS), ...changes };
    const filters = filtersOf(this.name, settings.tag);
    if (known === undefined && groups.size >= MAX_CHANNELS) {
      const problem = `${quote(this.name)} has ${MAX_CHANNELS} channels, the most allowed. Remove one`;
      throw new RequestError(FORBIDDEN, problem);
    }
    if (isExclusive(settings) && (known?.consumers.size ?? 0) > 1) {
      const problem = `the channel ${quote(name)} has several consumers, so it cannot become exclusive`;
      throw new RequestError(FORBIDDEN, problem);
    }
    // A new filter takes the channel back to its cursor.
    if (!isDeepStrictEqual(known?.channel.selection.filters, filters)) known?.deliveries.clear();
    const channel = stream.openChannel(CHANNEL_PREFIX + name, { filters }, startOffset);
    const group = known ?? new Group(this, name, channel);
    groups.set(name, group);
    group.change({
      ...settings,
      startOffset: known?.settings.startOffset ?? channel.cursor,
      wasConsumed: group.consumers.size > 0,
    });
    return group;
  }

  removeGroup(group: Group): void {
    if (this.groups.get(group.name) !== group) return;
    this.groups.delete(group.name);
    group.close();
    this.stream.removeChannel(group.channel.name);
  }

  /** Resolves to whether the present state of the channels is safe from a power cut. */
  sync(): Promise<boolean> {
    this.checkOpen();
    this.stream.saveChannels();
    return this.stream.log.synced();
  }

  async commit(): Promise<void> {
    if (!(await this.sync())) throw notStored();
  }

  /** Call this after an `await`, during which the stream may have been removed. */
  checkOpen(): void {
    if (this.isClosed) throw new RequestError(NOT_FOUND, `the stream ${quote(this.name)} has just been removed`);
  }

  close(): void {
    this.isClosed = true;
    for (const group of this.groups.values()) group.close();
    this.groups.clear();
  }
}
