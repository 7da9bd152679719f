/** The management API: each command's arguments, the right that it needs, its result, and the items that it streams. */

import * as v from 'valibot';
import { deviceTopic } from '../base/device-topics.ts';
import { BAD_REQUEST, FORBIDDEN, RequestError } from '../base/errors.ts';
import { ADMIN_TOPIC, type Rights } from '../base/identity.ts';
import { quote } from '../base/logger.ts';
import { flag, integer, keyword, list, number, text, type Setting, type SettingsOf } from '../base/settings.ts';
import type {
  BoltDeadLetter,
  Caller,
  Chart,
  CommandState,
  ExportEvent,
  History,
  LatestValues,
  LiveEvent,
  SubEvent,
  TapEvent,
  UpstreamDeadLetter,
} from './events.ts';
import type { Finding } from './findings.ts';
import type { SurveyedPort } from './ports.ts';
import { maySeeGateway, mayTap } from './rights.ts';
import type { SetupChoices, SetupPreview } from './setup.ts';
import { OVERLAY_NAMES, type RuleStatus, type SerialDeviceStatus, type StatusView } from './status.ts';

/** Why the caller may not run the command, if it may not. */
type Denial<Args> = (rights: Rights, args: Args) => string | undefined;

interface Command<Args, Result, Item> {
  readonly args: Setting<Args>;
  readonly denial: Denial<Args>;
  /** Never set. This field only carries the types. */
  readonly gives?: { result: Result; item: Item };
}

function command<Result = void, Item = never>() {
  return <Entries extends v.ObjectEntries>(
    entries: Entries,
    denial: Denial<SettingsOf<Entries>>,
  ): Command<SettingsOf<Entries>, Result, Item> => ({ args: v.looseObject(entries, 'is missing'), denial });
}

/** The handler applies the rules for each topic, and so shows each user only a part. */
const anyone = (): undefined => undefined;
const owner = ({ identity }: Rights): string | undefined =>
  identity.trusted === true ? undefined : "this command is for the gateway's owner";

const admin = (rights: Rights): string | undefined =>
  rights.mayWrite(ADMIN_TOPIC) ? undefined : 'set-up needs the right to write $admin';

export const UPSTREAM_ACTIONS = ['refused', 'retry', 'discard', 'skip', 'replay', 'forget'] as const;

export const EXPORT_FORMATS = ['csv', 'xlsx', 'jsonl'] as const;

/** Epoch milliseconds, or an offset in the journal. A record has 48 bits for each. */
const uint48 = integer(0, 2 ** 48 - 1);

const setupSettings = v.record(v.string(), v.unknown(), 'must be an object');
const sampleChunk = v.object({ direction: keyword(['in', 'out']), base64: text }, 'must be an event of tap');

const COMMANDS = {
  status: command<StatusView>()({}, anyone),
  metrics: command<string>()({}, (rights) =>
    maySeeGateway(rights) ? undefined : 'the metrics need the right to read $SYS/#',
  ),
  history: command<History>()(
    {
      seconds: v.optional(integer(1, 366 * 86400), 900),
      points: v.optional(integer(1, 1000), 120),
      device: v.optional(text),
    },
    anyone,
  ),
  /** `every` is in milliseconds. With the `first` and `end` that an export reported, the same request gives the same rows. */
  export: command<{ rows: number; warning?: string }, ExportEvent>()(
    {
      device: text,
      from: v.optional(uint48),
      to: v.optional(uint48),
      every: v.optional(integer(1, 366 * 86400_000)),
      format: v.optional(keyword(EXPORT_FORMATS), 'csv'),
      zone: v.optional(text),
      first: v.optional(uint48),
      end: v.optional(uint48),
    },
    anyone,
  ),
  /** `fields` are keys as `fieldKey` makes them. The default is all of the device's. */
  chart: command<Chart>()(
    {
      device: text,
      from: uint48,
      to: uint48,
      points: v.optional(integer(1, 2000), 1000),
      fields: v.optional(list(text)),
    },
    anyone,
  ),
  latest: command<LatestValues>()({}, anyone),
  /** With `fields`, the events have `fields` in place of `readings`. */
  live: command<void, LiveEvent>()({ fields: v.optional(flag) }, anyone),
  commands: command<CommandState[]>()({ device: text }, anyone),
  /** The result is a warning, if the message is a command that no device is there to take. */
  pub: command<string | null>()({ topic: text, base64: text, retain: v.optional(flag) }, anyone),
  sub: command<void, SubEvent>()({ filter: text }, owner),
  tap: command<void, TapEvent>()({ device: text }, (rights, { device }) =>
    mayTap(rights, device)
      ? undefined
      : `raw bytes need the rights to write $admin and to read ${quote(deviceTopic(device, 'up'))}`,
  ),
  setup: command<SetupChoices>()({}, admin),
  /** `port` is a name that `setup` has listed. */
  'setup-preview': command<SetupPreview>()(
    { port: text, settings: setupSettings, sample: v.optional(list(sampleChunk), []) },
    admin,
  ),
  'setup-listen': command<void, TapEvent>()({ port: text, settings: setupSettings }, admin),
  /** With no settings, the port goes back to what the config file says. */
  'setup-save': command()({ port: text, settings: v.optional(setupSettings) }, admin),
  release: command<void, { path?: string }>()({ device: text }, owner),
  /** The result is the status's `warnings`. */
  reload: command<string[]>()({ clear: v.optional(keyword(OVERLAY_NAMES)) }, owner),
  devices: command<{ ports?: SurveyedPort[]; devices: SerialDeviceStatus[] }>()({}, owner),
  doctor: command<Finding[]>()({}, owner),
  /** The newest lines of the log, since the start. */
  logs: command<string[]>()({}, owner),
  /** Each fails, with the reason, if the board would refuse the fleet's change. With no `toml`, that is to clear the config. */
  'check-config': command()({ toml: v.optional(text) }, owner),
  'check-update': command()({ size: uint48 }, owner),
  /** With no name, an action is for every upstream. The result is lines for the user. */
  upstream: command<string[], UpstreamDeadLetter>()(
    { action: keyword(UPSTREAM_ACTIONS), name: v.optional(text), since: v.optional(number) },
    owner,
  ),
  /** The other arguments and the result are those of the zbus request that `action` names. */
  stream: command<unknown, unknown>()({ action: text }, owner),
  /** `rule` and `summary` are tables as in the config file. With neither, the gateway's own are tried. */
  try: command<{ readings: number; rules: Pick<RuleStatus, 'name' | 'evaluated' | 'nulls' | 'problem'>[] }, string>()(
    {
      from: v.optional(uint48),
      to: v.optional(uint48),
      rule: v.optional(v.unknown()),
      summary: v.optional(v.unknown()),
    },
    owner,
  ),
  'summary-forget': command<string>()({ name: text }, owner),
  'component-set-aside': command<void, BoltDeadLetter>()({ name: v.optional(text) }, owner),
  'component-retry': command<string>()({ name: text }, owner),
  'component-discard': command<string>()({ name: text }, owner),
  'component-forget': command<string>()({ name: text }, owner),
};

type Commands = typeof COMMANDS;
export type CommandName = keyof Commands;
export type ArgsOf<Name extends CommandName> = v.InferOutput<Commands[Name]['args']>;
export type ResultOf<Name extends CommandName> = NonNullable<Commands[Name]['gives']>['result'];
export type ItemOf<Name extends CommandName> = NonNullable<Commands[Name]['gives']>['item'];
export type CommandRequest<Name extends CommandName> = { command: Name } & ArgsOf<Name>;

export type CommandHandlers = {
  [Name in CommandName]: (args: ArgsOf<Name>, caller: Caller<ItemOf<Name>>) => ResultOf<Name> | Promise<ResultOf<Name>>;
};

/** What a transport calls. A `UserError` is the caller's to show. */
export interface Api {
  call<Name extends CommandName>(name: Name, args: object, caller: Caller<ItemOf<Name>>): Promise<ResultOf<Name>>;
}

/** The arguments, once they and the caller's rights have passed the command's checks. */
export function checkCall<Name extends CommandName>(name: Name, given: object, rights: Rights): ArgsOf<Name> {
  const { args, denial } = COMMANDS[name] as Command<unknown, unknown, unknown>;
  const { output, issues } = v.safeParse(args, given);
  if (issues !== undefined) throw new RequestError(BAD_REQUEST, `${v.getDotPath(issues[0])} ${issues[0].message}`);
  const problem = denial(rights, output);
  if (problem !== undefined) throw new RequestError(FORBIDDEN, problem);
  return output as ArgsOf<Name>;
}
