import { derivedTopic } from '../../base/device-topics.ts';
import { Message } from '../../base/message.ts';
import { matches } from '../../base/topic.ts';
import type { CoreContext } from '../../core/broker.ts';
import type { Store } from '../../log/store.ts';
import type { SavedAlarm } from './alarm.ts';
import { ALARMS_FOLDER, RULE_PREFIX, type RuleConfig } from './config.ts';

interface AlarmRecord extends SavedAlarm {
  /** Set until the alarm's message, and the action if there is one, are known to be stored. */
  unconfirmed?: { payload: string; hasAction: boolean };
}

/** A rule's name has no slash. */
const keyOf = (rule: string, source: string): string => `${rule}/${source}`;

function splitKey(key: string): [rule: string, source: string] {
  const slash = key.indexOf('/');
  return [key.slice(0, slash), key.slice(slash + 1)];
}

export function alarmMessage(rule: string, source: string, payload: string): Message {
  const message = Message.of(derivedTopic(source, 'alarm', rule), payload, 1, true);
  // It tells of an earlier change, so no other rule may act on it.
  return Object.assign(message, { origin: RULE_PREFIX + rule, isLate: true });
}

/** The state of each rule for each of its topics, on disk. */
export class AlarmStore {
  private constructor(
    private readonly context: Pick<CoreContext, 'broker'>,
    private readonly store: Store<AlarmRecord & { version: 1 }>,
  ) {}

  static async open(context: Pick<CoreContext, 'broker' | 'storage'>): Promise<AlarmStore> {
    return new AlarmStore(context, await context.storage.openStore(ALARMS_FOLDER));
  }

  of({ name, on }: RuleConfig): [source: string, AlarmRecord][] {
    return [...this.store.entries()].flatMap(([key, record]) => {
      const [rule, source] = splitKey(key);
      return rule === name && matches(on, source) ? [[source, record]] : [];
    });
  }

  /** A failed disk keeps no record, which must not stop the rule. */
  set(rule: string, source: string, record: AlarmRecord): void {
    this.store.update(keyOf(rule, source), { ...record, version: 1 });
  }

  /** Says that the messages of the change to `saved` are stored. A later change stays unconfirmed. */
  confirm(rule: string, source: string, saved: SavedAlarm): void {
    const { unconfirmed, state, ts } = this.store.get(keyOf(rule, source)) ?? {};
    if (unconfirmed !== undefined && state === saved.state && ts === saved.ts) this.set(rule, source, saved);
  }

  /** Forgets the topics that no rule watches any more, and clears their retained alarms. */
  prune(rules: readonly RuleConfig[]): void {
    const link = this.context.broker.connect({ clientId: RULE_PREFIX, trusted: true });
    for (const key of this.store.keys()) {
      const [rule, source] = splitKey(key);
      if (rules.some(({ name, on }) => name === rule && matches(on, source))) continue;
      link.publish(alarmMessage(rule, source, ''));
      this.store.delete(key);
    }
    link.close();
  }
}
