import type { Remembered } from '../memory.ts';
import type { UsbSelector } from './config.ts';
import { type DiscoveryConfig, listingOf } from './discovery.ts';
import { exclusionOf } from './exclusions.ts';
import { goesByPort, nameOf } from './names.ts';
import { scanPorts, type SystemPort } from './sysfs.ts';

export interface SurveyedPort extends SystemPort {
  /** The name that it has, or would get. */
  name: string;
  isListed: boolean;
  /** Why discovery leaves it alone. */
  exclusion?: string;
  /** The `usb` table that picks it, and no other. */
  selector?: UsbSelector;
}

/** Every serial port, and what the config makes of it. Nothing is opened or stored. */
export function surveyPorts(config: DiscoveryConfig, known: readonly [string, Remembered][]): SurveyedPort[] {
  const ports = scanPorts();
  const present = ports.flatMap(({ usb }) => usb ?? []);
  const taken = new Set(config.device.map(({ name }) => name));
  return ports.map((port) => {
    const { usb } = port;
    const listing = listingOf(port, config.device);
    const name = listing?.name ?? (usb === undefined ? port.tty : nameOf(usb, present, known, taken).name);
    const hasChannels = present.some((other) => other.port === usb?.port && other.channel > 0);
    const selector = usb && {
      ...(goesByPort(usb, present) ? { port: usb.port } : { serial: usb.serial }),
      ...(hasChannels && { channel: usb.channel }),
    };
    const exclusion = listing === undefined ? exclusionOf(port, config.ignore, name) : undefined;
    return { ...port, name, isListed: listing !== undefined, exclusion, selector };
  });
}
