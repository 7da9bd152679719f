import { dial } from '../../platform/dial.ts';
import type { UpstreamConfig } from '../../upstream/config.ts';
import { type Part, RunningSet } from '../part.ts';
import type { Services } from '../services.ts';

export function upstreamsPart(services: Services): Part {
  const upstreams = new RunningSet(
    ({ name }: UpstreamConfig) => name,
    async (config) => new (await import('../../upstream/upstream.ts')).Upstream({ ...services, dial }, config),
  );
  return {
    apply: (config) => upstreams.apply(config.upstream),
    status: () => ({ upstreams: upstreams.items().map((upstream) => upstream.status()) }),
    stop: () => upstreams.apply([]),
  };
}
