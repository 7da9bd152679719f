import { Counts } from '../base/counts.ts';
import { BARE, ENVELOPED, ENVELOPED_BASE64, type Form, Message } from '../base/message.ts';
import { Topic } from '../base/topic.ts';
import type { Link } from '../core/link.ts';
import type { DeviceConfig } from './config.ts';
import type { DeviceContext } from './context.ts';
import { Units } from './units.ts';

const MAX_CACHED_TOPICS = 256;

/** Publishes one device's readings, and keeps its counts. */
export class Publisher {
  received = 0;
  readonly rejected = new Counts();
  readonly units = new Units();
  private readonly message = new Message();
  private readonly up: Topic;
  private readonly subtopics = new Map<string, Topic>();

  constructor(
    private readonly context: DeviceContext,
    private readonly config: DeviceConfig,
    private readonly link: Link,
  ) {
    this.up = new Topic(`dev/${config.name}/up`);
    this.message.qos = 1;
  }

  /** Sets the arrival time of the readings that follow. */
  stamp(arrivalMs: number): void {
    this.message.stamp(this.context.clock, arrivalMs);
  }

  json(bytes: Buffer, start: number, end: number, id?: string): void {
    this.message.setPayload(bytes, start, end);
    this.publish(ENVELOPED, id);
  }

  value(data: unknown, id?: string): void {
    this.message.setPayload(Buffer.from(JSON.stringify(data)));
    this.publish(ENVELOPED, id);
  }

  binary(bytes: Buffer, id?: string): void {
    this.message.setPayload(this.config.envelope ? Buffer.from(`"${bytes.toString('base64')}"`) : bytes);
    this.publish(ENVELOPED_BASE64, id);
  }

  log(text: string): void {
    this.link.publish(Message.of(`dev/${this.config.name}/log`, text));
  }

  reject(reason: string, detail: string): void {
    this.rejected.add(reason);
    this.context.logger.warn(`${this.config.name}: ${detail}`, `${this.config.name} ${reason}`);
  }

  private publish(form: Form, id: string | undefined): void {
    const { message } = this;
    message.topic = id === undefined ? this.up : this.subtopic(id);
    message.form = this.config.envelope ? form : BARE;
    if (this.link.publish(message) === undefined) this.received++;
    else this.reject('storage-full', 'a reading was dropped: storage is full, and storage.when_full is "refuse"');
  }

  private subtopic(id: string): Topic {
    let topic = this.subtopics.get(id);
    if (topic === undefined) {
      if (this.subtopics.size >= MAX_CACHED_TOPICS) this.subtopics.clear();
      this.subtopics.set(id, (topic = new Topic(`${this.up.name}/${id}`)));
    }
    return topic;
  }
}
