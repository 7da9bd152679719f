import type { GatewayView, Part } from '../part.ts';
import type { Services } from '../services.ts';
import type { DevicesPart } from './devices.ts';

export function homeAssistantPart(
  _services: Services,
  _gateway: GatewayView,
  _devices: DevicesPart,
  _upstreams?: Part,
): Part {
  return {};
}
