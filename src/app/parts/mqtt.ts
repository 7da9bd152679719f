import type { Client } from '../../protocols/mqtt/client.ts';
import type { Part } from '../part.ts';
import type { Services } from '../services.ts';

export function mqttPart(_services: Services): Part {
  const clients = new Map<string, Client>();
  return {
    protocols: {
      mqtt: async (context) => (await import('../../protocols/mqtt/service.ts')).serveMqtt(context, clients),
    },
  };
}
