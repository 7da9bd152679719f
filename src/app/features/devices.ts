import type { SurveyedPort } from '../../api/ports.ts';
import type { SerialDeviceStatus } from '../../api/status.ts';
import type { Timer } from '../../base/clock.ts';
import { Lazy } from '../../base/lazy.ts';
import { deviceWarnings } from '../../devices/config.ts';
import type { DeviceContext } from '../../devices/decoder.ts';
import type { Device } from '../../devices/device.ts';
import type { DeviceConfig } from '../../devices/settings.ts';
import { RunningSet, type Reporting } from '../feature.ts';

/** Every device has asked for its port long before this time after the start. */
const CLAIM_MS = 10_000;

export interface DevicesFeature extends Reporting<'devices' | 'ports'> {
  find(name: string): Device | undefined;
  survey(): SurveyedPort[];
}

export function devicesFeature(context: DeviceContext): DevicesFeature {
  const manager = new Lazy(async () => (await import('../../devices/manager.ts')).DeviceManager.open(context));
  const { clock, portStore } = context;
  let warnings: string[] = [];
  let claimTimer: Timer | undefined;
  const listed = new RunningSet(
    ({ name }: DeviceConfig) => name,
    async (config) => (await manager.get()).start(config),
  );
  const discovered = (): Device[] => [...(manager.value?.discovery.devices.values() ?? [])];
  const statuses = (): SerialDeviceStatus[] => [...listed.statuses(), ...discovered().map((device) => device.status())];
  return {
    find: (name) => listed.get(name) ?? manager.value?.discovery.devices.get(name),
    survey: () => manager.value?.discovery.survey() ?? [],
    prepare: async (config) => {
      const isDiscovering = config.discover ?? config.device.length === 0;
      if (isDiscovering || config.device.length > 0) await manager.get();
      const commit = async (): Promise<void> => {
        await manager.value?.discovery.configure(config, isDiscovering);
        await listed.apply(config.device);
        claimTimer ??= portStore && clock.after(CLAIM_MS, () => portStore.closeUnclaimed());
        warnings = [...config.device.flatMap(deviceWarnings), ...(manager.value?.portWarnings(config.device) ?? [])];
        for (const warning of warnings) context.logger.warn(warning);
      };
      return { commit };
    },
    warnings: () => [...warnings, ...[...listed.items(), ...discovered()].flatMap((device) => device.warnings())],
    status: () => ({ devices: statuses(), ports: manager.value?.discovery.idlePorts ?? [] }),
    commands: { devices: () => ({ ports: manager.value?.discovery.survey(), devices: statuses() }) },
    stop: async () => {
      claimTimer?.cancel();
      if (portStore !== undefined) portStore.isHandingOver = true;
      await Promise.all([manager.value?.discovery.stop(), listed.apply([])]);
    },
  };
}
