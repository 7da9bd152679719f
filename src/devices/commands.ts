import type { Timer } from '../base/clock.ts';
import { Message } from '../base/message.ts';
import type { Link } from '../core/link.ts';
import type { DeviceConfig } from './config.ts';
import type { DeviceContext } from './context.ts';
import type { Command, CommandResult, Decoder, DecoderHost } from './decoder.ts';

const MAX_OPEN = 256;
const RETRY_MS = 20;

/** One device's commands, from `dev/<name>/down` to their results. They are held in memory only, so none outlives a restart. */
export class Commands {
  /** Those with no result yet, and those of them that are not yet wholly written or handed to the format. */
  private readonly open = new Set<Command>();
  private readonly waiting = new Map<Command, Buffer>();
  private port: { host: DecoderHost; decoder: Decoder } | undefined;
  private isListening = false;
  private timer: Timer | undefined;

  constructor(
    private readonly context: DeviceContext,
    private readonly config: DeviceConfig,
    private readonly link: Link,
  ) {
    link.subscribe(`dev/${config.name}/down/#`, { qos: 1 });
  }

  /** Takes a message that the link was delivered. */
  add(message: Message): void {
    const { config, open, waiting } = this;
    const expiry = this.context.clock.after(config.command_ttl, () => command.finish({ status: 'expired' }));
    const command: Command = {
      message: message.copy(),
      id: message.topic.name.split('/').slice(3).join('/'),
      get isFinished() {
        return !open.has(command);
      },
      finish: (result) => {
        expiry.cancel();
        waiting.delete(command);
        if (open.delete(command)) this.report(result);
      },
    };
    open.add(command);
    if (open.size > MAX_OPEN) return command.finish({ status: 'refused', reason: `${MAX_OPEN} commands are waiting` });
    waiting.set(command, Buffer.concat([message.payload(), Buffer.from(config.line_ending)]));
    this.writeWaiting();
  }

  /** Opening the port resets many boards, which are then deaf until they have started. */
  onOpen(host: DecoderHost, decoder: Decoder): void {
    this.port = { host, decoder };
    this.timer = this.context.clock.after(this.config.boot_delay, () => this.onHeard());
  }

  /** The board has spoken, so it is listening. */
  onHeard(): void {
    if (this.isListening) return;
    this.isListening = true;
    this.writeWaiting();
  }

  onClose(): void {
    this.timer?.cancel();
    this.port = undefined;
    this.isListening = false;
  }

  stop(): void {
    this.onClose();
    for (const command of this.open) command.finish({ status: 'refused', reason: 'the device was stopped' });
  }

  private writeWaiting(): void {
    if (this.port === undefined || !this.isListening) return;
    const { host, decoder } = this.port;
    this.timer?.cancel();
    for (const [command, bytes] of this.waiting) {
      if (decoder.command !== undefined) {
        this.waiting.delete(command);
        decoder.command(command);
        continue;
      }
      const rest = bytes.subarray(host.write(bytes));
      if (rest.length > 0) {
        this.waiting.set(command, rest);
        this.timer = this.context.clock.after(RETRY_MS, () => this.writeWaiting());
        return;
      }
      command.finish({ status: 'written' });
    }
  }

  private report(result: CommandResult): void {
    this.link.publish(Message.of(`dev/${this.config.name}/result`, JSON.stringify(result), 1));
  }
}
