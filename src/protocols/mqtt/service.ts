import { Connection } from '../../platform/connection.ts';
import { SocketTransport } from '../../platform/socket-transport.ts';
import { doorOf } from '../door.ts';
import type { ListenerContext, Service } from '../listener.ts';
import { Client } from './client.ts';

/** `clients` is shared by all MQTT listeners, since a client id is one client wherever it connects. */
export function serveMqtt(context: ListenerContext, clients: Map<string, Client>): Service {
  const own = new Set<Client>();
  return {
    accept: (socket) => {
      const door = doorOf(context, socket);
      const client = new Client(context, new Connection(context.network, new SocketTransport(socket)), clients, door);
      own.add(client);
      socket.once('close', () => own.delete(client));
    },
    stop: () => own.forEach((client) => client.drop()),
  };
}
