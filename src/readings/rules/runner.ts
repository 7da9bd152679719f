import type { CommandResult } from '../../api/events.ts';
import type { AlarmStatus, RuleStatus } from '../../api/status.ts';
import { Counts } from '../../base/counts.ts';
import { splitDeviceTopic } from '../../base/device-topics.ts';
import { quote } from '../../base/logger.ts';
import { Message } from '../../base/message.ts';
import type { CoreContext } from '../../core/broker.ts';
import { isRefusal, type Link } from '../../core/link.ts';
import { CommitQueue } from '../../log/commit-queue.ts';
import { parseJson } from '../../wire/json.ts';
import { CORRELATION_DATA, encodeProperty, findProperty } from '../../wire/mqtt/properties.ts';
import { whenSyncedOrStalled } from '../commands/queue.ts';
import { TemplateError } from '../templates/template.ts';
import { alarmMessage, type AlarmStore } from './alarm-store.ts';
import { RULE_PREFIX, type RuleConfig } from './config.ts';
import { Rule, type RuleHost, type Transition } from './rule.ts';

/** While this many changes wait for the disk, readings are skipped. The first one after that brings the state up to date. */
const MAX_WAITING = 1024;
/** The same for the changes of all rules together. It stops only a rule that has more than its reserve waiting. */
const MAX_WAITING_BYTES = 8 * 2 ** 20;
const RESERVED_WAITING_BYTES = 64 * 1024;
/** Roughly what V8 takes for a message, beside its payload. */
const MESSAGE_BYTES = 512;

/** What all the rules of a gateway have in common. */
export interface SharedByRules extends Pick<RuleHost, 'memory' | 'reportsFirstState'> {
  waitingBytes: number;
}

function bytesOf({ alarm, action }: Transition): number {
  const sizeOf = (one: unknown): number => MESSAGE_BYTES + (one instanceof Message ? one.end - one.start : 0);
  return sizeOf(alarm) + sizeOf(action);
}

/**
 * Runs one `[[rule]]` on live messages. A change of state is synced before its action goes out, so no crash can repeat the
 * action. A crash between the two loses the action, and the next start says so.
 */
export class RuleRunner {
  private readonly rule: Rule;
  private readonly link: Link;
  private readonly results: Link;
  /** Marks this rule's commands, and comes back with their results. */
  private readonly correlation: Buffer;
  /** Transitions that wait for a sync before they are published, and for another after. */
  private readonly unpublished: CommitQueue<Transition>;
  private readonly unconfirmed: CommitQueue<Transition>;
  private waitingBytes = 0;
  private actions = 0;
  private readonly failed = new Counts();
  private problem: string | undefined;
  private onIdle = (): void => {};

  constructor(
    private readonly context: CoreContext & { readonly id: string },
    private readonly config: RuleConfig,
    private readonly store: AlarmStore,
    private readonly shared: SharedByRules,
  ) {
    const { id, clock, broker, storage } = context;
    const identity = { clientId: RULE_PREFIX + config.name, trusted: true };
    const sync = (done: (stored: boolean) => void): void => whenSyncedOrStalled(storage, () => done(true));
    this.correlation = Buffer.from(identity.clientId);
    this.unpublished = new CommitQueue(storage, {
      sync,
      release: (batch) => batch.forEach((one) => this.publish(one)),
    });
    this.unconfirmed = new CommitQueue(storage, { sync, release: (batch) => this.confirm(batch) });
    this.link = broker.connect(identity, { omitsEnvelopes: true, deliver: (message) => this.push(message) });
    this.results = broker.connect(identity, { deliver: (message) => this.onResult(message) });
    this.results.subscribe('dev/+/result', { qos: 0 });

    const records = store.of(config);
    const onTransition = (transition: Transition): void => this.record(transition);
    this.rule = new Rule(config, { ...shared, id, clock, onTransition }, records);
    for (const filter of this.rule.filters) this.link.subscribe(filter, { qos: 0 });
    for (const [source, { unconfirmed, ...saved }] of records) {
      if (unconfirmed === undefined) continue;
      if (unconfirmed.hasAction) this.fail('unknown', 'the gateway stopped as it acted, so the action may be missing');
      this.enqueue({ source, saved, alarm: alarmMessage(config.name, source, unconfirmed.payload) });
    }
  }

  alarms(): AlarmStatus[] {
    return this.rule.active();
  }

  status(): RuleStatus {
    const { config, actions, failed } = this;
    const { evaluated, nulls, skipped } = this.rule;
    const problem = this.problem ?? this.rule.whyUnwatched();
    const states = this.alarms().map(({ state }) => state);
    const raised = states.filter((state) => state === 'raised').length;
    const counts = { raised, stale: states.length - raised, evaluated, nulls, skipped: skipped.toJSON(), actions };
    return { name: config.name, on: config.on, ...counts, failed: failed.toJSON(), problem };
  }

  /** Finishes the changes that are under way. */
  async stop(): Promise<void> {
    this.rule.stop();
    for (const filter of this.rule.filters) this.link.unsubscribe(filter);
    if (this.unpublished.length + this.unconfirmed.length > 0) {
      await new Promise<void>((resolve) => {
        this.onIdle = resolve;
      });
    }
    this.link.close();
    this.results.close();
  }

  private push(message: Message): void {
    const isOverMemory = this.waitingBytes > RESERVED_WAITING_BYTES && this.shared.waitingBytes > MAX_WAITING_BYTES;
    if (isOverMemory || this.unpublished.length >= MAX_WAITING) this.rule.skipped.add('too-many-changes');
    else this.rule.push(message);
  }

  private record(transition: Transition): void {
    const { source, saved, alarm, action } = transition;
    const unconfirmed = alarm && { payload: alarm.payload().toString(), hasAction: action !== undefined };
    this.store.set(this.config.name, source, { ...saved, unconfirmed });
    this.enqueue(transition);
  }

  private enqueue(transition: Transition): void {
    this.countWaiting(bytesOf(transition));
    this.unpublished.add(transition);
  }

  private countWaiting(bytes: number): void {
    this.waitingBytes += bytes;
    this.shared.waitingBytes += bytes;
  }

  private publish(transition: Transition): void {
    const { alarm, action } = transition;
    this.unconfirmed.add(transition);
    if (action instanceof TemplateError)
      this.fail('template', `its action does not fit the reading: ${action.message}`);
    else if (action !== undefined) this.act(action);
    if (alarm !== undefined) this.send(alarm);
  }

  private act(action: Message): void {
    const { device, kind } = splitDeviceTopic(action.topic.name);
    this.actions++;
    this.problem = undefined;
    if (kind === 'down') action.properties = encodeProperty(CORRELATION_DATA, this.correlation);
    if (!this.send(action) || kind !== 'down') return;
    // A program can stand for a device. A subscriber to all devices only watches.
    const filters = this.context.broker.routes.filtersMatching(action.topic.name);
    if (!filters.some((filter) => splitDeviceTopic(filter).device === device)) {
      this.fail('no-device', `its action is a command to ${quote(device)}, and there is no such device now`);
    }
  }

  private send(message: Message): boolean {
    const outcome = this.link.publish(message);
    if (isRefusal(outcome)) this.fail(outcome, `its message to ${quote(message.topic.name)} was refused: ${outcome}`);
    return !isRefusal(outcome);
  }

  private confirm(batch: readonly Transition[]): void {
    for (const transition of batch) {
      this.countWaiting(-bytesOf(transition));
      this.store.confirm(this.config.name, transition.source, transition.saved);
    }
    // Else a power cut would report an action that went out as one that may be missing.
    this.context.storage.whenSynced(() => {});
    if (this.unpublished.length + this.unconfirmed.length === 0) this.onIdle();
  }

  private onResult(message: Message): void {
    if (findProperty(message.properties, CORRELATION_DATA)?.equals(this.correlation) !== true) return;
    const { status, reason } = (parseJson(message.payload().toString()) ?? {}) as Partial<CommandResult>;
    if (status !== 'expired' && status !== 'refused' && status !== 'unknown') return;
    const device = quote(splitDeviceTopic(message.topic.name).device);
    this.fail(
      status,
      `its command to ${device} has the result "${status}"${reason === undefined ? '' : `: ${reason}`}`,
    );
  }

  private fail(reason: string, problem: string): void {
    const { name } = this.config;
    this.failed.add(reason);
    this.problem = problem;
    this.context.logger.warn(`rule ${name}: ${problem}`, `rule ${name} ${reason}`);
  }
}
