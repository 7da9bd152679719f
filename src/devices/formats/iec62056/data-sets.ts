/** The lines of a telegram (IEC 62056-21, 6.6). A data set is a code and its values in brackets, and a line may hold several. */
import * as v from 'valibot';
import { setting } from '../../../base/settings.ts';
import type { ReadingSink } from '../../../readings/reading.ts';
import { meterTime } from '../meter-time.ts';

const DATA_SET = /([\w.:*&-]{1,24})((?:\([ -'*-~]*\))+) */gy;
/** Serial numbers, versions, clocks, status words and messages, whose digits are not a quantity. */
const NAMING_CODE = /(^|:)((96|C)\.(1|5|13|90)|0\.[02]|0\.9\.[12]|42\.0\.0|97\.97|9\.2[01]|F)([.*&]|$)/;
/** What a meter behind a P1 port measured, after the time when it did. */
const SUBMETER_CODE = /:24\.2\.\d$/;

/** A zone's offset from UTC outside summer time, in minutes. */
function standardOffset(zone: string): number | undefined {
  const minutesIn = (text: string): number => {
    const [, sign, hours = 0, minutes = 0] = /^(?:UTC|GMT)?(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?$/i.exec(text) ?? [
      '',
      '',
      NaN,
    ];
    return (sign === '-' ? -1 : 1) * (60 * Number(hours) + Number(minutes));
  };
  if (zone !== '' && !Number.isNaN(minutesIn(zone))) return minutesIn(zone);
  try {
    const names = new Intl.DateTimeFormat('en', { timeZone: zone, timeZoneName: 'longOffset' });
    // A board may not know the date, so the year is fixed. Summer is in January or in July.
    const offsets = [0, 6].map((month) => minutesIn(names.format(Date.UTC(2026, month)).replace(/.* /, '')));
    return Math.min(...offsets);
  } catch {
    return undefined;
  }
}

export const timeZone = v.optional(
  setting('a time zone such as "Europe/Helsinki", or its offset in winter such as "+02:00"', (input) =>
    typeof input === 'string' ? standardOffset(input.trim()) : undefined,
  ),
  '+01:00',
);

interface Value {
  value: string | number | null;
  unit?: string;
  isTime?: boolean;
}

/** Gathers data sets into a reading. */
export class DataSets {
  private readonly values = new Map<string, unknown>();
  private readonly units = new Map<string, string>();

  /** `utcMinutes` is the meter's offset from UTC in winter. */
  constructor(
    meter: string | undefined,
    private readonly utcMinutes: number,
  ) {
    this.values.set('meter', meter);
  }

  /** Returns false, and adds nothing, if the line holds anything but data sets. */
  addLine(line: string): boolean {
    const sets = [...line.matchAll(DATA_SET)];
    if (sets.reduce((length, [text]) => length + text.length, 0) < line.length) return false;
    for (const [, code, groups] of sets) this.add(code, groups.slice(1, -1).split(')('));
    return true;
  }

  publish(sink: ReadingSink): void {
    for (const [code, unit] of this.units) sink.unit(code, unit);
    sink.value(Object.fromEntries(this.values));
  }

  private add(code: string, groups: string[]): void {
    const values = groups.map((group) => this.readValue(group, NAMING_CODE.test(code)));
    const [first, last] = [values[0], values[values.length - 1]];
    const isPair = values.length === 2;
    if (values.length === 1) return this.set(code, last);
    // Before DSMR 4, gas has its time first, and its unit as the sixth of seven values.
    if (code.endsWith(':24.3.0') && values.length === 7) return this.set(code, { ...last, unit: groups[5] }, first);
    if (
      isPair &&
      first.unit === undefined &&
      (first.isTime === true || last.unit !== undefined || SUBMETER_CODE.test(code))
    ) {
      return this.set(code, last, first);
    }
    // A maximum is followed by its time, to the minute.
    if (isPair && first.unit !== undefined && /^\d{10}$/.test(groups[1])) {
      return this.set(code, first, this.readValue(`${groups[1]}00`, false));
    }
    this.values.set(
      code,
      values.map(({ value }) => value),
    );
  }

  private set(code: string, { value, unit }: Value, time?: Value): void {
    this.values.set(code, value);
    if (time !== undefined) this.values.set(`${code}_time`, time.isTime === true ? time.value : null);
    if (unit !== undefined) this.units.set(code, unit);
  }

  private readValue(text: string, isName: boolean): Value {
    if (text === '') return { value: null };
    if (isName) return { value: text };
    const [, digits, season] = /^(\d{12})([WS]?)$/.exec(text) ?? [];
    const offset = season === '' ? undefined : this.utcMinutes + (season === 'S' ? 60 : 0);
    const time = digits === undefined ? undefined : meterTime(digits, offset);
    if (time !== undefined) return { value: time, isTime: true };
    const [, number, unit] = /^ {0,16}([+-]?\d{1,15}(?:\.\d{1,15})?)(?:\*([^*&]{1,16}))?$/.exec(text) ?? [];
    return number === undefined ? { value: text } : { value: Number(number), unit };
  }
}
