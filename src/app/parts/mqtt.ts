import type { Client } from '../../protocols/mqtt/client.ts';
import type { Part } from '../part.ts';

export function mqttPart(): Part {
  const clients = new Map<string, Client>();
  return {
    protocols: {
      mqtt: async (context) => (await import('../../protocols/mqtt/service.ts')).serveMqtt(context, clients),
    },
  };
}
