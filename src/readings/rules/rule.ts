import type { AlarmPayload, AlarmState, AlarmStatus } from '../../api/status.ts';
import type { Clock, Timer } from '../../base/clock.ts';
import { Counts } from '../../base/counts.ts';
import { splitDeviceTopic } from '../../base/device-topics.ts';
import { MAX_HOPS } from '../../base/limits.ts';
import type { TableMemory } from '../../base/memory.ts';
import { BARE, Message } from '../../base/message.ts';
import { matches, topicProblem } from '../../base/topic.ts';
import { compileExpression, type Evaluate } from '../expressions/compile.ts';
import { Members, type Value } from '../members.ts';
import { jsonOf, MAX_LIVE_AGE_MS, MAX_SOURCES, outputTopic, readFields } from '../source.ts';
import { SUMMARY_PREFIX } from '../summaries/config.ts';
import { Placeholders, TemplateError } from '../templates/template.ts';
import { Alarm, AlarmMemory, MAX_KEPT_BYTES, type SavedAlarm } from './alarm.ts';
import { RULE_PREFIX, type ActionConfig, type RuleConfig } from './config.ts';

/** A change of state, with the messages that follow from it. */
export interface Transition {
  readonly source: string;
  readonly saved: SavedAlarm;
  /** Absent when the rule only starts to watch a topic. */
  readonly alarm?: Message;
  /** The error says why the action's message could not be made. */
  readonly action?: Message | TemplateError;
}

export interface RuleHost {
  readonly id: string;
  readonly clock: Clock;
  /** Shared by all rules, whose alarms count as one table. */
  readonly memory: TableMemory;
  /** Whether an alarm that has never had a message says that it is cleared, at its first reading. */
  reportsFirstState?(): boolean;
  onTransition(transition: Transition): void;
}

/** While the clock is not set, a summary's arrival is the start of its window. So only `isLate` shows that it is old. */
function isSummary({ origin }: Message): boolean {
  return origin.startsWith(SUMMARY_PREFIX);
}

/** A field of another topic, for `latest`. */
interface Latest {
  readonly topic: string;
  readonly read: () => Value;
  value: Value;
  heardMs: number;
}

/** The state machine of one `[[rule]]`. It does no I/O, so `ferrule try` can run it on history. */
export class Rule {
  evaluated = 0;
  nulls = 0;
  readonly skipped = new Counts();
  /** By the topic that each watches. */
  private readonly alarms = new Map<string, Alarm>();
  private readonly members = new Members();
  private readonly latest: Latest[] = [];
  private readonly when: Evaluate;
  private readonly clear: Evaluate | undefined;
  private readonly origin: string;
  private readonly memory: AlarmMemory;
  /** The arrival of the last message, and the time when the first with that arrival was pushed. */
  private arrivalMs = NaN;
  private nowMs = 0;

  constructor(
    private readonly config: RuleConfig,
    private readonly host: RuleHost,
    saved: Iterable<[source: string, SavedAlarm]> = [],
  ) {
    const scope = {
      field: (path: string) => this.members.getter(path),
      latest: (topic: string, path: string) => this.bindLatest(topic, path),
    };
    this.memory = new AlarmMemory(host.memory);
    this.origin = RULE_PREFIX + config.name;
    this.when = compileExpression(config.when, scope);
    this.clear = config.clear === undefined ? undefined : compileExpression(config.clear, scope);
    for (const [source, state] of saved) this.watch(source, state);
    // A device that never sends must become stale too.
    if (topicProblem(config.on) === undefined && !this.alarms.has(config.on)) this.watch(config.on);
  }

  /** The filters whose messages `push` must be given. */
  get filters(): string[] {
    return [...new Set([this.config.on, ...this.latest.map(({ topic }) => topic)])];
  }

  /** Takes a message with no envelope. */
  push(message: Message): void {
    if (message.origin === this.origin) return;
    // One read often brings many readings, and asking the time costs more than evaluating one.
    if (message.form === BARE || message.monotonicMs !== this.arrivalMs) this.nowMs = this.host.clock.monotonicMs();
    this.arrivalMs = message.monotonicMs;
    const { nowMs } = this;
    const source = message.topic.name;
    const isOld = message.form !== BARE && nowMs - message.monotonicMs > MAX_LIVE_AGE_MS && !isSummary(message);
    if (isOld || message.isLate || message.isTimeEstimated) return this.skipped.add('not-live');
    if (message.hops >= MAX_HOPS) return this.skipped.add('too-many-hops');
    const alarm = this.alarms.get(source) ?? this.discover(source);
    if (alarm === undefined && !this.latest.some(({ topic }) => topic === source)) return;
    readFields(message, this.members);
    for (const latest of this.latest) {
      if (latest.topic !== source) continue;
      latest.value = latest.read();
      latest.heardMs = nowMs;
    }
    if (alarm !== undefined) this.evaluate(alarm, message, nowMs);
  }

  /** Why some topics that `on` matches are not watched, if so. */
  whyUnwatched(): string | undefined {
    if (this.skipped.of('too-many-topics') > 0) {
      return `on matches over ${MAX_SOURCES} topics, and the others are not watched. Use a narrower filter`;
    }
    if (this.skipped.of('memory-full') === 0) return undefined;
    return 'the alarms of all rules have filled their memory, and new topics are not watched. Use narrower filters, or raise limits.memory';
  }

  /** The alarms that are not cleared. */
  active(): AlarmStatus[] {
    return [...this.alarms.values()].flatMap(({ topic, saved: { state, ts } }) =>
      state === 'cleared' ? [] : { rule: this.config.name, device: splitDeviceTopic(topic).device, topic, state, ts },
    );
  }

  stop(): void {
    for (const alarm of this.alarms.values()) alarm.close();
  }

  private bindLatest(topic: string, path: string): Evaluate {
    const latest: Latest = { topic, read: this.members.getter(path), value: null, heardMs: 0 };
    const { stale } = this.config;
    this.latest.push(latest);
    return () => (stale !== undefined && this.host.clock.monotonicMs() - latest.heardMs > stale ? null : latest.value);
  }

  private discover(source: string): Alarm | undefined {
    if (!matches(this.config.on, source)) return undefined;
    if (this.memory.isFull()) {
      this.skipped.add('memory-full');
      return undefined;
    }
    const alarm = this.watch(source);
    // The topic must be known after a restart, even if it never sends again.
    if (alarm !== undefined && this.config.stale !== undefined) this.host.onTransition({ source, saved: alarm.saved });
    return alarm;
  }

  private watch(source: string, saved?: SavedAlarm): Alarm | undefined {
    const topic = outputTopic(source, 'alarm', this.config.name);
    if (topic === undefined || this.alarms.size >= MAX_SOURCES) {
      this.skipped.add(topic === undefined ? 'bad-topic' : 'too-many-topics');
      return undefined;
    }
    const alarm = new Alarm(source, topic, this.host.clock.monotonicMs(), this.memory);
    alarm.saved = saved ?? alarm.saved;
    this.alarms.set(source, alarm);
    if (alarm.saved.state !== 'stale') this.checkStale(alarm);
    return alarm;
  }

  private evaluate(alarm: Alarm, message: Message, nowMs: number): void {
    const { config } = this;
    const { isRaised, state } = alarm.saved;
    const holds = this.when();
    // While both conditions are true the alarm stays raised, or it would change with each reading.
    const asksClear = isRaised && !holds && this.clear !== undefined;
    const clears = asksClear ? this.clear() : holds === null ? null : !holds;
    this.evaluated++;
    if (holds === null || clears === null) this.nulls++;
    if (holds === null && !clears) return;

    alarm.heardMs = nowMs;
    if (isRaised && clears) this.change(alarm, 'cleared', message, config.else);
    else if (!isRaised && holds && config.for === 0) this.change(alarm, 'raised', message, config.then);
    else if (state === 'stale') {
      // It is the same event as before, so `then` runs again only to undo `on_stale`.
      const action = isRaised && config.on_stale !== undefined ? config.then : undefined;
      this.change(alarm, isRaised ? 'raised' : 'cleared', message, action);
    } else if (alarm.saved.ts === 0 && this.host.reportsFirstState?.() === true) this.reportFirstState(alarm, message);
    if (!holds) alarm.stopHolding();
    else if (!alarm.saved.isRaised) alarm.holdTimer ??= this.startHolding(alarm);
    if (config.stale !== undefined || alarm.holdTimer !== undefined) alarm.keep(message);
    if (state === 'stale') this.checkStale(alarm);
  }

  private startHolding(alarm: Alarm): Timer {
    return this.host.clock.after(this.config.for, () => {
      alarm.holdTimer = undefined;
      this.change(alarm, 'raised', alarm.last, this.config.then);
    });
  }

  /** A reading only notes its time, and the timer is set again when it ends. That spares a timer for each reading. */
  private checkStale(alarm: Alarm): void {
    const { clock } = this.host;
    if (this.config.stale === undefined) return;
    const leftMs = alarm.heardMs + this.config.stale - clock.monotonicMs();
    if (leftMs > 0) alarm.staleTimer = clock.after(leftMs, () => this.checkStale(alarm));
    else {
      alarm.stopHolding();
      this.change(alarm, 'stale', alarm.last, this.config.on_stale);
    }
  }

  private change(alarm: Alarm, state: AlarmState, reading: Message, action: ActionConfig | undefined): void {
    const message = this.enter(alarm, state, reading);
    const source = alarm.last.topic.name;
    this.host.onTransition({
      source,
      saved: alarm.saved,
      alarm: message,
      action: action && this.fill(action, reading),
    });
  }

  /** Nothing has changed, so no other rule may act on the message. */
  private reportFirstState(alarm: Alarm, reading: Message): void {
    const message = Object.assign(this.enter(alarm, 'cleared', reading), { isLate: true });
    this.host.onTransition({ source: alarm.last.topic.name, saved: alarm.saved, alarm: message });
  }

  /** Returns the alarm's message. */
  private enter(alarm: Alarm, state: AlarmState, reading: Message): Message {
    const { clock } = this.host;
    const ts = clock.wallMs();
    alarm.saved = { state, ts, isRaised: state === 'stale' ? alarm.saved.isRaised : state === 'raised' };
    const head: Omit<AlarmPayload, 'data'> = { state, ts, clock: clock.isTrusted() ? undefined : 'unsynced' };
    const data = reading.end - reading.start > MAX_KEPT_BYTES ? 'null' : jsonOf(reading);
    const payload = `${JSON.stringify(head).slice(0, -1)},"data":${data}}`;
    return this.output(alarm.topic, payload, true, reading);
  }

  private fill({ topic, payload, retain }: ActionConfig, reading: Message): Message | TemplateError {
    const message = reading.copy();
    if (message.form === BARE) message.stamp(this.host.clock);
    const placeholders = new Placeholders(this.host.id, this.config.on, message, 'rule on');
    try {
      const filled = placeholders.topic(topic);
      const problem = topicProblem(filled);
      if (problem !== undefined) return new TemplateError(`its topic ${problem}`);
      return this.output(filled, placeholders.payload(payload), retain, reading);
    } catch (error) {
      if (error instanceof TemplateError) return error;
      throw error;
    }
  }

  private output(topic: string, payload: string, retain: boolean, cause: Message): Message {
    return Object.assign(Message.of(topic, payload, 1, retain), { origin: this.origin, hops: cause.hops + 1 });
  }
}
