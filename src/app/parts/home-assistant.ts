import type { Discovery } from '../../dashboard/home-assistant/discovery.ts';
import type { Part } from '../part.ts';
import type { Services } from '../services.ts';
import type { UpstreamsPart } from './upstreams.ts';

export function homeAssistantPart(services: Services, upstreams: UpstreamsPart): Part {
  let discovery: Discovery | undefined;
  const stop = async (): Promise<void> => {
    discovery?.stop();
    discovery = undefined;
  };
  upstreams.onHomeAssistant((link) => discovery?.announceAll(link));
  return {
    apply: async ({ homeassistant, upstream }) => {
      if (!homeassistant && !upstream.some((one) => one.homeassistant)) return stop();
      const { Discovery } = await import('../../dashboard/home-assistant/discovery.ts');
      discovery ??= new Discovery(services, () => upstreams.homeAssistantLinks());
      discovery.setLocal(homeassistant);
    },
    stop,
  };
}
