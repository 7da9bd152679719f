import { quote } from '../base/logger.ts';
import { Message } from '../base/message.ts';
import { topicProblem } from '../base/topic.ts';
import type { Link } from '../core/link.ts';
import type { Inspection } from './context.ts';
import { Refused } from './refused.ts';

/** Publishes at QoS 1. Like a PUBACK, it resolves only once all that had to be stored is synced. */
export async function publish(
  { storage, limits }: Inspection,
  link: Link,
  topic: string,
  payload: Buffer,
  retain: boolean,
): Promise<void> {
  const problem = topicProblem(topic);
  if (problem !== undefined) throw new Refused(400, `the topic ${quote(topic)} ${problem}`);
  if (payload.length > limits.packet_size) {
    throw new Refused(413, `the payload is larger than limits.packet_size (${limits.packet_size} bytes)`);
  }
  const { appends } = storage;
  const refusal = link.publish(Message.of(topic, payload, 1, retain));
  if (refusal === 'not-authorized') {
    const isDevices = /^dev\/[^/]+\/(up|status|result)(\/|$)/.test(topic);
    const hint = isDevices ? '. Only a device publishes its own up, status and result; commands go to down' : '';
    throw new Refused(403, `not authorized to publish to ${quote(topic)}${hint}`);
  }
  if (refusal !== undefined) throw new Refused(507, `the message to ${quote(topic)} was refused: ${refusal}`);
  if (storage.appends !== appends && !(await new Promise((resolve) => storage.whenSynced(resolve)))) {
    throw new Refused(507, 'the message was passed on, but could not be stored: the disk is full or failing');
  }
}
