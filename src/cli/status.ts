import { findDataFolder } from '../app/config/load.ts';
import { printable } from '../base/logger.ts';
import type { DeviceStatus } from '../devices/device.ts';
import { callGateway } from '../platform/control.ts';
import type { UpstreamStatus } from '../upstream/upstream.ts';
import { LOCATION_FLAGS, parseArguments } from './arguments.ts';

interface Status {
  id: string;
  version: string;
  ring: string;
  warnings: string[];
  devices: DeviceStatus[];
  upstreams: UpstreamStatus[];
}

function lines({ id, version, ring, warnings, devices, upstreams }: Status): string[] {
  const why = (error: string | undefined): string => (error === undefined ? '' : ` (${error})`);
  return [
    `Ferrule ${version} as ${id}, ${ring} ring`,
    ...warnings.map((warning) => `warning: ${warning}`),
    ...devices.map(({ name, state, error, received }) => `device ${name}: ${state}${why(error)}, ${received} readings`),
    ...upstreams.map(
      ({ name, state, error, pending }) => `upstream ${name}: ${state}${why(error)}, ${pending} waiting`,
    ),
  ];
}

export async function main(args: string[]): Promise<number> {
  const { values } = parseArguments(args, { ...LOCATION_FLAGS, json: { type: 'boolean' } });
  const status = (await callGateway(findDataFolder(values), { command: 'status' })) as Status;
  console.log(values.json ? JSON.stringify(status, undefined, 2) : lines(status).map(printable).join('\n'));
  return 0;
}
