import type { GatewayView, Part } from '../part.ts';
import type { Services } from '../services.ts';
import type { DevicesPart } from './devices.ts';

export function inspectionPart(_services: Services, _gateway: GatewayView, _devices: DevicesPart): Part {
  return {};
}
