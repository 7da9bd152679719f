import type { DeviceConfig } from '../../devices/config.ts';
import type { DeviceContext } from '../../devices/context.ts';
import type { Device } from '../../devices/device.ts';
import { type Part, RunningSet } from '../part.ts';

export interface DevicesPart extends Part {
  find(name: string): Device | undefined;
}

export function devicesPart(context: DeviceContext): DevicesPart {
  const devices = new RunningSet(
    ({ name }: DeviceConfig) => name,
    async (config) => new (await import('../../devices/device.ts')).Device(context, config),
  );
  return {
    find: (name) => devices.get(name),
    apply: (config) => devices.apply(config.device),
    status: () => ({ devices: devices.items().map((device) => device.status()) }),
    stop: () => devices.apply([]),
  };
}
