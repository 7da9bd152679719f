import type { Socket } from 'node:net';
import type { Receiver, Transport } from '../../platform/connection.ts';
import { webServer } from '../../platform/web-server.ts';
import { acceptWebSocket, type Upgrade, type WebSocketTransport } from '../../platform/websocket.ts';
import type { MqttContext } from './context.ts';
import { MqttService } from './service.ts';

/** [MQTT-6.0.0-3], and what 3.1's clients offer. */
const SUBPROTOCOLS = ['mqtt', 'mqttv3.1'];
/** A message may hold several packets [MQTT-6.0.0-2], so it may be larger than one. */
const MIN_MESSAGE_BYTES = 256 * 1024;

/** MQTT over WebSocket, on any path. */
export class MqttWebService extends MqttService {
  private readonly speakHttp: (socket: Socket) => void;

  constructor(context: MqttContext) {
    super(context);
    this.speakHttp = webServer(context, { onUpgrade: (upgrade) => this.onUpgrade(upgrade) });
  }

  override accept(socket: Socket): void {
    this.speakHttp(socket);
  }

  private onUpgrade(upgrade: Upgrade): void {
    const { mqtt, limits } = this.context;
    const maxMessageBytes = Math.max(MIN_MESSAGE_BYTES, mqtt.settings().maximum_packet_size ?? limits.packet_size);
    acceptWebSocket(upgrade, { maxMessageBytes, subprotocols: SUBPROTOCOLS }, (transport) =>
      this.serve(upgrade.socket, binaryOnly(transport)),
    );
  }
}

/** Closes the connection at a text message [MQTT-6.0.0-1]. */
function binaryOnly(transport: WebSocketTransport): Transport {
  const start = (receiver: Receiver): void =>
    transport.start({
      onBytes: (bytes, from, to) => (transport.receivedText ? transport.destroy() : receiver.onBytes(bytes, from, to)),
      onClose: (error) => receiver.onClose(error),
    });
  return Object.assign(Object.create(transport) as Transport, { start });
}
