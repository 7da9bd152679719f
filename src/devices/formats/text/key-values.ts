/** Makes a reading of the pairs in a line. */
import { HEMISPHERE, PLAIN_NUMBER, readExactNumber, readQuantity } from './numbers.ts';
import { reading, type Outcome } from './outcome.ts';
import type { Pair, Pairs } from './pairs.ts';
import type { Line } from './tokens.ts';
import { isKnownUnit, unitInName } from './units.ts';
import { freeName, LineValues, newFields, readScalar, TWO_MEANINGS, type FieldMemory } from './values.ts';

interface Field {
  name: string;
  /** Undefined for a heading, which holds the fields after it. */
  value: unknown;
  unit?: string;
}

/** Between one quantity in two units, as in `23.1°C 73.6°F`, `23.1C/73.6F` and `3.7V (85%)`. */
const NEXT_QUANTITY = /(?<=[^\d\s,/+-])(?:,? +\(?| *\/ +|(?<=[CFNS])[/,])(?=[+-]?\d)/;
const LONE_COMMA = /^\d+(\.\d{3})*,\d+(e[+-]?\d+)?$/i;
/** `115 016 082` is a list of padded numbers, or one number in groups of thousands. */
const PADDED_LIST = /^\d{3}( \d{3})+$/;
const AXIS = /^(?:[XYZW]|roll|pitch|yaw)(?: ?[([].*)?$/i;
/** What comes before the axis in `Accel X`, `accel_x` or `accelX`. */
const BEFORE_AXIS = /^(.*\p{L}.*[ _.-]|.*\p{Ll}(?=\p{Lu}))(?=(?:[XWxw]|[Rr]oll|[Pp]itch|[Yy]aw)(?: ?[([].*)?$)/u;

export class KeyValues {
  /** The line before, if that was a heading such as `Gyroscope:` and only axes have followed. */
  private heading: string | undefined;
  private firstHeading: string | undefined;
  private hasTwoHeadings = false;

  constructor(private readonly memory: FieldMemory) {}

  /** Takes note of a line that is no reading. */
  onText(text: string): void {
    this.heading = /^(\p{L}[^:]{0,47}?) ?:$/u.exec(text)?.[1];
  }

  read(line: Line, found: Pairs | undefined): Outcome | undefined {
    if (found === undefined) return undefined;
    const { pairs, stamp, mayBeProse } = found;
    const lists = pairs.map((pair) => this.readList(pair, line));
    const texts = pairs.map(({ value = '' }, i) => (Array.isArray(lists[i]) ? '' : value));
    const values = new LineValues(this.memory, texts, line.text.includes(';'));
    const fields: Field[] = [];
    for (const [i, { key, value }] of pairs.entries()) {
      if (lists[i] === 'ambiguous') values.ambiguous = value;
      if (value === undefined || lists[i] !== undefined) fields.push({ name: key, value: lists[i] });
      else fields.push(...this.readValue(key, value, values));
    }
    if (mayBeProse && fields.every(({ value }) => value === undefined || typeof value === 'string')) return undefined;

    this.nameAxes(fields);
    const data = this.assemble(fields);
    if (stamp !== undefined) data[freeName('time', data)] = readScalar(stamp);
    return reading(data, values, line);
  }

  /** Several numbers under one key, such as `1,2,3`. */
  private readList({ key, value = '' }: Pair, line: Line): (number | null)[] | 'ambiguous' | undefined {
    const { decimal, thousands } = this.memory.host.config;
    if (!/[,\s][+\u2212-]?([\d.]|nan|inf|ovf)/i.test(value)) return undefined;
    const unsigned = value.replace(/^[+\u2212-]|-$/, '');
    // A leading zero shows that `04 12 34` and `1,013.25` are no lists.
    if (/(^| )0\d+( |$)|^\d+,0\d\d\.\d+$/.test(unsigned)) return undefined;
    if (thousands !== undefined && /^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(unsigned)) return undefined;
    const numbers = value.split(/\s*,\s*|\s+/).map((item) => readExactNumber(item));
    if (!numbers.every((number) => number !== undefined) || this.memory.identifiers.has(key, value)) return undefined;
    if (unitInName(key) !== undefined && TWO_MEANINGS.test(value)) return undefined;
    if (decimal === undefined && /^[1-9]\d{0,2},[1-9]\d\d\.\d+$/.test(unsigned)) return 'ambiguous';
    if (!LONE_COMMA.test(unsigned)) return numbers;
    const isDecimal = decimal === undefined && thousands === undefined ? hasDecimalCommas(line.text) : decimal === ',';
    return isDecimal === undefined ? 'ambiguous' : isDecimal ? undefined : numbers;
  }

  private readValue(name: string, text: string, values: LineValues): Field[] {
    const { memory } = this;
    const unit = unitInName(name);
    // After `9999A`, `10000A` is a current too.
    const earlierUnit = memory.unitOf(name);
    const hasUnit = unit !== undefined || (earlierUnit !== undefined && text.endsWith(earlierUnit));
    if (!hasUnit && memory.identifiers.has(name, text)) return [{ name, value: text }];
    if (PLAIN_NUMBER.test(text)) return [{ name, value: Number(text), unit }];
    if (!hasUnit && PADDED_LIST.test(text)) return [{ name, value: text }];
    if (/^"[^"]*"$/.test(text)) return [{ name, value: text.slice(1, -1), unit }];
    return readQuantities(name, text, values) ?? [{ name, value: values.scalar(name, text, unit !== undefined), unit }];
  }

  /** In `Accel X: 1, Y: 2, Z: 3 g`, the heading and the unit belong to all three axes. */
  private nameAxes(fields: Field[]): void {
    const isAxis = fields.map(({ name }) => AXIS.test(name));
    let prefix = this.prefixFromHeading(isAxis.every(Boolean));
    if (!isAxis.includes(true)) return;
    for (let i = fields.length - 1; i > 0; i--) {
      const [before, { unit }] = [fields[i - 1], fields[i]];
      const isSameSet = isAxis[i] && !/^x/i.test(fields[i].name) && (isAxis[i - 1] || BEFORE_AXIS.test(before.name));
      if (isSameSet && unit !== undefined && isKnownUnit(unit) && before.value !== undefined) before.unit ??= unit;
    }
    for (const [i, field] of fields.entries()) {
      if (isAxis[i]) field.name = prefix + field.name;
      else prefix = field.value === undefined ? '' : (BEFORE_AXIS.exec(field.name)?.[0] ?? '');
    }
  }

  /** A heading on a line of its own goes into the axes' names once two such headings have had axes. */
  private prefixFromHeading(hasOnlyAxes: boolean): string {
    if (!hasOnlyAxes) this.heading = undefined;
    if (this.heading === undefined) return '';
    this.firstHeading ??= this.heading;
    this.hasTwoHeadings ||= this.heading !== this.firstHeading;
    return this.hasTwoHeadings ? `${this.heading} ` : '';
  }

  private assemble(fields: Field[]): Record<string, unknown> {
    const data = newFields();
    let [group, path] = [data, ''];
    for (const { name, value, unit } of fields) {
      if (value === undefined) {
        const heading = freeName(name, data);
        [group, path] = [newFields(), `${heading}.`];
        data[heading] = group;
      } else {
        const free = freeName(name, group);
        group[unit === undefined ? free : freeName(this.memory.nameFor(free, unit, path), group)] = value;
      }
    }
    return data;
  }
}

/** Whether the comma in `21,5` is a decimal mark, as far as the rest of the line tells. */
function hasDecimalCommas(line: string): boolean | undefined {
  if (/\d\.\d/.test(line) && !/\d\.\d{3},\d/.test(line)) return false;
  if (/\d,[\p{L}_]/u.test(line)) return false;
  return line.includes(';') || /\d,(\d{1,2}|\d{4,})\b|(\b0|\d{4}),\d/.test(line) ? true : undefined;
}

/** One quantity, or one in several units, or a latitude and a longitude. */
function readQuantities(name: string, text: string, values: LineValues): Field[] | undefined {
  const fields: Field[] = [];
  // The test saves the slower split for the usual single quantity.
  const isSingle = !/[ /,(][+-]?\d|\.$/.test(text);
  for (const part of isSingle ? [text] : text.replace(/(?<= \(\d[^()]*)\)$|(?<=\D)\.$/, '').split(NEXT_QUANTITY)) {
    const quantity = readQuantity(part);
    const found = quantity === undefined ? undefined : values.quantity(name, quantity);
    if (found === undefined) return undefined;
    const { value, unit } = found;
    fields.push({ name: fields.length === 0 ? name : `${name} (${unit})`, value, unit });
  }
  if (fields.length === 1) return fields;
  const positions = fields.filter(({ unit }) => unit === undefined);
  if (positions.length === fields.length) return [{ name, value: fields.map(({ value }) => value) }];
  const isDoubtful = positions.length > 0 || fields.every(({ unit = '' }) => HEMISPHERE.test(unit));
  return isDoubtful ? undefined : fields;
}
