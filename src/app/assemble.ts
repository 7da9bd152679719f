import type { GatewayView, Part } from './part.ts';
import { accessPart } from './parts/access.ts';
import { componentsPart } from './parts/components.ts';
import { devicesPart } from './parts/devices.ts';
import { forwardPart } from './parts/forward.ts';
import { homeAssistantPart } from './parts/home-assistant.ts';
import { inspectionPart } from './parts/inspection.ts';
import { listenersPart } from './parts/listeners.ts';
import { mqttPart } from './parts/mqtt.ts';
import { storagePart } from './parts/storage.ts';
import { streamsPart } from './parts/streams.ts';
import { textProtocolsPart } from './parts/text-protocols.ts';
import { upstreamsPart } from './parts/upstreams.ts';
import type { Services } from './services.ts';

/** The gateway's parts. They start in this order and stop in reverse, so whatever takes messages outlasts their sources. */
export function assemble(services: Services, gateway: GatewayView): Part[] {
  const devices = devicesPart(services);
  const upstreams = upstreamsPart(services, gateway);
  return [
    storagePart(services),
    accessPart(services),
    mqttPart(services),
    streamsPart(services),
    upstreams,
    forwardPart(services),
    textProtocolsPart(services),
    homeAssistantPart(services, gateway, upstreams),
    componentsPart(services),
    devices,
    inspectionPart(services, gateway, devices),
    listenersPart(services, gateway),
  ];
}
