import { ENVELOPED_BASE64, type Message } from '../../base/message.ts';
import { MAX_DEVICE_FIELDS, valueName } from '../fields.ts';
import type { Members } from '../members.ts';
import { withoutNoise } from '../numbers.ts';
import { readFields } from '../source.ts';
import type { Stat, SummaryConfig } from './config.ts';

const MAX_DEPTH = 4;
const MAX_NAME_LENGTH = 128;
const MAX_TEXT_BYTES = 256;
/** Roughly what a window and a field take in a checkpoint, beside their names. */
export const WINDOW_BYTES = 128;
const FIELD_BYTES = 64;

/** `other` is the JSON of the last value that was not a number, or empty. */
type SavedField = [
  name: string,
  count: number,
  min: number,
  max: number,
  sum: number,
  first: number,
  last: number,
  other: string,
];

/** When a window starts, in the terms of a message's arrival. `monotonicMs` is negative if that was before the boot. */
export type Start = Pick<Message, 'wallMs' | 'monotonicMs' | 'bootId' | 'clockTrusted'>;

export interface SavedWindow {
  source: string;
  /** The offset of its first reading, which no other window of the summary has. */
  offset: number;
  start: Start;
  everyMs: number;
  count: number;
  fields: SavedField[];
}

/** All the statistics are kept, so a reload can change which ones are published in the middle of a window. */
class FieldStats {
  constructor(
    readonly name: string,
    private count = 0,
    private min = Infinity,
    private max = -Infinity,
    private sum = 0,
    private first = NaN,
    private last = NaN,
    public other = '',
  ) {}

  get hasNumbers(): boolean {
    return this.count > 0;
  }

  add(value: number): void {
    if (this.count++ === 0) this.first = value;
    if (value < this.min) this.min = value;
    if (value > this.max) this.max = value;
    this.sum += value;
    this.last = value;
  }

  of(stat: Stat): number {
    if (stat === 'avg') return withoutNoise(this.sum / this.count);
    return stat === 'sum' ? withoutNoise(this.sum) : this[stat];
  }

  save(): SavedField {
    return [this.name, this.count, this.min, this.max, this.sum, this.first, this.last, this.other];
  }
}

function valueNameIn(members: Members): string {
  const [type, unit] = [members.indexOf('type'), members.indexOf('unit')];
  if (type < 0 && unit < 0) return 'value';
  return valueName(type >= 0 && members.valueAt(type), unit >= 0 && members.valueAt(unit));
}

/** The statistics of one topic's readings over one interval. */
export class Window {
  /** An estimate of the size of what `save` gives. */
  bytes: number;
  private count: number;
  private readonly fields = new Map<string, FieldStats>();
  /** By their place in the last reading, which spares a look-up by name. */
  private readonly placed: (FieldStats | undefined)[] = [];
  /** What `save` last gave, until the next reading. Among many windows, few change between two checkpoints. */
  private saved: SavedWindow | undefined = undefined;

  /** `onSkipped` is told of each value that does not fit. */
  constructor(
    readonly head: Omit<SavedWindow, 'count' | 'fields'>,
    private readonly onSkipped: (reason: string) => void,
    { count, fields }: Pick<SavedWindow, 'count' | 'fields'> = { count: 0, fields: [] },
  ) {
    this.count = count;
    this.bytes = WINDOW_BYTES + head.source.length;
    for (const saved of fields) this.keep(new FieldStats(...saved));
  }

  add(message: Message, members: Members): void {
    this.count++;
    this.saved = undefined;
    if (message.form === ENVELOPED_BASE64) return;
    const { placed } = this;
    const { names } = readFields(message, members);
    for (let i = 0; i < names.length; i++) {
      const name = names[i] === 'value' && !members.isContainer(i) ? valueNameIn(members) : names[i];
      let field = placed[i];
      if (field?.name !== name || !members.isNumber(i)) {
        field = this.addMember(members, i, name, 1);
        if (i < MAX_DEVICE_FIELDS) placed[i] = field;
      } else this.addNumber(field, members, i);
    }
  }

  /** The summary's `data`. */
  render({ stats, fields: exceptions }: SummaryConfig): string {
    const values = new Map([['count', String(this.count)]]);
    const statsOf = (name: string): Stat[] => {
      const key = [name, name.replace(/^value \(.*\)$/s, 'value')].find((one) => Object.hasOwn(exceptions, one));
      return key === undefined ? stats : exceptions[key];
    };
    // The summary gives the last `type` and `unit`, so the values of that kind are its `value`.
    const lastText = (name: string): unknown => JSON.parse(this.fields.get(name)?.other || 'null');
    const lastKind = this.fields.has('value') ? 'value' : valueName(lastText('type'), lastText('unit'));
    const shown = (name: string): string => (name === lastKind ? 'value' : name);
    const fields = [...this.fields.values()].filter(({ name }) => statsOf(name).length > 0);
    for (const field of fields.filter(({ hasNumbers }) => hasNumbers)) {
      const name = shown(field.name);
      for (const stat of statsOf(field.name)) values.set(`${name}_${stat}`, JSON.stringify(field.of(stat)));
    }
    for (const { name, other, hasNumbers } of fields) {
      if (other === '' && hasNumbers) continue;
      let key = shown(name);
      while (values.has(key)) key += '_last';
      values.set(key, other || 'null');
    }
    return `{${[...values].map(([key, json]) => `${JSON.stringify(key)}:${json}`).join()}}`;
  }

  save(): SavedWindow {
    this.saved ??= { ...this.head, count: this.count, fields: [...this.fields.values()].map((field) => field.save()) };
    return this.saved;
  }

  /** Returns the member's statistics, unless the member holds others or does not fit. */
  private addMember(members: Members, index: number, name: string, depth: number): FieldStats | undefined {
    if (members.isContainer(index) && depth < MAX_DEPTH) {
      const inner = members.inside(index);
      for (const [i, key] of inner.names.entries()) this.addMember(inner, i, `${name}.${key}`, depth + 1);
      return undefined;
    }
    const hasRoom = this.fields.size < MAX_DEVICE_FIELDS && name.length <= MAX_NAME_LENGTH;
    const field = this.fields.get(name) ?? (hasRoom ? this.keep(new FieldStats(name)) : undefined);
    if (field === undefined) this.onSkipped('too-many-fields');
    else if (members.isNumber(index)) this.addNumber(field, members, index);
    else this.addOther(field, members, index);
    return field;
  }

  private addNumber(field: FieldStats, members: Members, index: number): void {
    const value = members.numberAt(index);
    const isExact = Math.abs(value) <= Number.MAX_SAFE_INTEGER;
    // A long integer, such as a SIM card's number, would lose digits.
    if (isExact || (Number.isFinite(value) && /[.e]/i.test(members.jsonAt(index)))) field.add(value);
    else this.addOther(field, members, index);
  }

  private addOther(field: FieldStats, members: Members, index: number): void {
    if (members.ends[index] - members.starts[index] > MAX_TEXT_BYTES) return this.onSkipped('too-long');
    const json = members.jsonAt(index);
    if (json === 'null') return;
    this.bytes += json.length - field.other.length;
    field.other = json;
  }

  private keep(field: FieldStats): FieldStats {
    this.fields.set(field.name, field);
    this.bytes += FIELD_BYTES + field.name.length + field.other.length;
    return field;
  }
}
