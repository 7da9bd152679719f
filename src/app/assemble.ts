import type { GatewayView, Part } from './part.ts';
import { devicesPart } from './parts/devices.ts';
import { listenersPart } from './parts/listeners.ts';
import { mqttPart } from './parts/mqtt.ts';
import { storagePart } from './parts/storage.ts';
import { upstreamsPart } from './parts/upstreams.ts';
import type { Services } from './services.ts';

/** The gateway's parts. They start in this order and stop in reverse, so whatever takes messages outlasts their sources. */
export function assemble(services: Services, gateway: GatewayView): Part[] {
  return [
    storagePart(services),
    upstreamsPart(services),
    mqttPart(),
    devicesPart(services),
    listenersPart(services, gateway),
  ];
}
