import { parseConfig } from '../app/config/load.ts';
import { Gateway } from '../app/gateway.ts';
import { claimHost } from '../app/host.ts';
import type { SystemClock } from '../platform/clock.ts';
import { SILENT } from './temporary-addons.ts';

export interface LocalCloud {
  readonly gateway: Gateway;
  /** `HOST:PORT`. */
  readonly address: string;
}

/** A second gateway in this process, to stand in for the cloud's broker. It keeps its messages in memory. */
export async function startLocalCloud(dataFolder: string, clock: SystemClock): Promise<LocalCloud> {
  const document = { id: 'cloud', discover: false, storage: { memory: true }, listener: { bind: '127.0.0.1:0' } };
  const config = parseConfig(document, { data: dataFolder });
  const gateway = await Gateway.start(config, await claimHost(config, clock, SILENT));
  return { gateway, address: gateway.status().listeners[0].bind };
}
