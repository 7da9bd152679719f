import { isDeepStrictEqual } from 'node:util';
import type { ArgsOf, CommandHandlers } from '../../api/commands.ts';
import type { Caller, UpstreamDeadLetter } from '../../api/events.ts';
import { healthReport } from '../../api/metrics.ts';
import { BAD_REQUEST, describeError, RequestError, UserError } from '../../base/errors.ts';
import { Lazy } from '../../base/lazy.ts';
import { quote } from '../../base/logger.ts';
import { certificateProblem } from '../../platform/certificates.ts';
import { ConfiguredChannels } from '../../streams/configured-channels.ts';
import type { SavedUsage } from '../../upstream/budget/usage.ts';
import { upstreamClashes } from '../../upstream/clashes.ts';
import {
  CHANNEL_PREFIX,
  firstChannelName,
  firstLaneFolder,
  setAsideFolder,
  type UpstreamConfig,
} from '../../upstream/config.ts';
import type { ControlPlane } from '../../upstream/context.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { RunningSet, type GatewayView, type Reporting } from '../feature.ts';
import type { Services } from '../services.ts';

export interface UpstreamsFeature extends Reporting<'upstreams'> {
  /** Called when an upstream with `homeassistant = true` connects, or hears that Home Assistant has started. */
  onHomeAssistant?: (upstream: Upstream) => void;
  controlPlaneOf?: (upstream: string) => ControlPlane | undefined;
  running(): Upstream[];
}

/** Resolves to a line for the user, unless the action streams its answer. */
async function act(
  upstream: Upstream,
  { action, since }: ArgsOf<'upstream'>,
  caller: Caller<UpstreamDeadLetter>,
): Promise<string | void> {
  if (action === 'refused') return upstream.listDeadLetters(caller);
  if (action === 'retry') return `${upstream.retry()} set aside will be sent again`;
  if (action === 'discard') return `${upstream.lane.deadLetters.discard()} set aside were discarded`;
  if (action === 'skip') {
    const topic = await upstream.skip();
    return topic === undefined ? 'nothing is waiting' : `the oldest message, on ${topic}, will be set aside`;
  }
  if (since === undefined) throw new RequestError(BAD_REQUEST, 'since is missing');
  await upstream.replay(since);
  return `what the journal holds from ${new Date(since).toISOString()} on will be sent again`;
}

export function upstreamsFeature(services: Services, gateway: GatewayView): UpstreamsFeature {
  const { storage, journal, logger } = services;
  const usageStore = new Lazy(() => storage.openStore<SavedUsage>('usage'));
  const channels = new ConfiguredChannels(services, {
    noun: 'upstream',
    prefix: CHANNEL_PREFIX,
    filtersKey: 'out',
    countCopies: async (name) => {
      if (!journal.channels.has(firstChannelName(name))) return 0;
      return (await import('../../upstream/lane/first-lane.ts')).countCopies(storage, name);
    },
    onForget: (name) => {
      journal.removeChannel(firstChannelName(name));
      usageStore.value?.delete(name);
      for (const folder of [setAsideFolder(name), firstLaneFolder(name)]) {
        void storage.context.disk
          .remove(folder)
          .catch((error: unknown) => logger.error(`cannot remove ${folder}: ${describeError(error)}`));
      }
    },
  });

  let clashes: string[] = [];
  let isStarted = false;
  const context = {
    ...services,
    isOk: () => gateway.status().ok,
    health: () => healthReport(gateway.status()),
    controlPlaneOf: (name: string): ControlPlane | undefined => feature.controlPlaneOf?.(name),
    onHomeAssistant: (name: string): void => {
      const upstream = upstreams.get(name);
      if (upstream !== undefined) feature.onHomeAssistant?.(upstream);
    },
  };
  const upstreams: RunningSet<UpstreamConfig, Upstream> = new RunningSet(
    ({ name }) => name,
    async (config) => {
      const { Upstream } = await import('../../upstream/upstream.ts');
      return Upstream.start({ ...context, usageStore: await usageStore.get() }, config);
    },
  );

  const command: CommandHandlers['upstream'] = async (args, caller) => {
    const { action, name } = args;
    if (action === 'forget') {
      const text = channels.forget(name ?? '');
      if (text === undefined)
        throw new UserError('that upstream has no backlog that the config leaves out, so there is nothing to forget');
      return [text];
    }
    const chosen = upstreams.items().filter(({ config }) => name === undefined || config.name === name);
    if (chosen.length === 0) {
      const names = upstreams.items().map(({ config }) => config.name);
      throw new UserError(`there is no such upstream. The config has: ${names.join(', ') || 'none'}.`);
    }

    const lines = [];
    for (const upstream of chosen) {
      const text = await act(upstream, args, caller);
      if (text !== undefined) lines.push(`upstream ${upstream.config.name}: ${text}`);
    }
    return lines;
  };

  const feature: UpstreamsFeature = {
    prepare: async ({ upstream: tables }) => {
      // At the start a bad certificate only keeps that upstream offline. It must not stop the sensors.
      for (const table of isStarted ? tables : []) {
        const isChanged = !isDeepStrictEqual(table, upstreams.get(table.name)?.config);
        const problem = isChanged ? await certificateProblem(table) : undefined;
        if (problem !== undefined) throw new UserError(`upstream ${quote(table.name)} ${problem}.`);
      }
      const commit = (): Promise<void> => {
        isStarted = true;
        clashes = [...upstreamClashes(tables, services.id)];
        for (const clash of clashes) logger.warn(clash);
        return channels.update(new Map(tables.map(({ name, out }) => [name, out])), () => upstreams.apply(tables));
      };
      return { commit };
    },
    status: () => ({ upstreams: upstreams.statuses() }),
    warnings: () => [...clashes, ...channels.warnings()],
    commands: { upstream: command },
    stop: () => {
      channels.stop();
      return upstreams.apply([]);
    },
    running: () => upstreams.items(),
  };
  return feature;
}
