/** Turns printed values into fields. Every shape but JSON does so here, so a value means the same in all of them. */
import { MAX_DEVICE_FIELDS } from '../../../readings/fields.ts';
import type { DecoderHost } from '../../decoder.ts';
import type { TextSettings } from './config.ts';
import { Identifiers } from './identifiers.ts';
import {
  HEMISPHERE,
  PLAIN_NUMBER,
  readExactNumber,
  readNumber,
  readQuantity,
  withSignedExponent,
  type Quantity,
} from './numbers.ts';
import { areDifferentUnits, isKnownUnit } from './units.ts';

export type Scalar = number | string | boolean | null;
export type Fields = Record<string, unknown>;

/** An object with no prototype, so that a field may be called `__proto__`. */
export function newFields(): Fields {
  return Object.create(null) as Fields;
}

/** `name`, or if that is taken, `name_2` and so on. */
export function freeName(name: string, taken: Fields): string {
  let free = name;
  for (let number = 2; free in taken; number++) free = `${name}_${number}`;
  return free;
}

/** A whole number with leading zeros, or with more digits than a double holds, is a name such as `007`, and stays text. */
export function readScalar(text: string): Scalar {
  if (text === '') return null;
  if (/^(true|false)$/i.test(text)) return text.length === 4;
  if (/^0\d+$/.test(text)) return text;
  const number = readExactNumber(text);
  return number === undefined ? text : number;
}

/** What a device's earlier lines have shown about its fields. */
export class FieldMemory {
  /** A quantity such as `0,25 kg` has come, so the comma in `1,250 kg` is a decimal mark too. */
  hasDecimalCommas = false;
  readonly identifiers = new Identifiers();
  private readonly units = new Map<string, string>();

  constructor(readonly host: DecoderHost<TextSettings>) {}

  unitOf(field: string): string | undefined {
    return this.units.get(field);
  }

  setUnit(field: string, unit: string): void {
    if (this.units.size < MAX_DEVICE_FIELDS) this.units.set(field, unit);
    this.host.unit(field, unit);
  }

  /** A field keeps the unit that it first had. A value in another unit gets a field of its own, such as `Room (°F)`. */
  nameFor(name: string, unit: string, path = ''): string {
    const first = this.units.get(path + name);
    const chosen = first !== undefined && areDifferentUnits(first, unit) ? `${name} (${unit})` : name;
    this.setUnit(path + chosen, unit);
    return chosen;
  }
}

export interface Value {
  value: Scalar;
  unit?: string;
}

/** `1,234` is either 1234 or 1.234. */
export const TWO_MEANINGS = /^[+-]?[1-9]\d{0,2},\d{3}-?$/;
const COMMA_GROUPS = /^[+-]?[1-9]\d{0,2}(,\d{3}){2,}$/;
const POINT_GROUPS = /^[+-]?[1-9]\d{0,2}(\.\d{3})+$/;
const STARTS_WITH_POINT = /^[+-]?\d*\.\d+(?![\d.,])/;
const STARTS_WITH_DECIMAL_COMMA = /^[+-]?(\d+,(\d\d?|\d{4,})|(0\d*|\d{4,}|[\d.]+\.\d{3}),\d+)(?![\d.,])/;

/** A whole word, since `Salon: 300 W` is a power. So is `pos: 300 W`. */
const POSITION_NAME =
  /(?<!\p{L})((gps|gnss)?(lat(itude)?|lon(g(itude)?)?|lng)|loc(ation)?|position|gps|gnss|coord(inate)?s?)( ?[([].*)?$/iu;
const DEGREES_AND_MINUTES = /^\d{4,5}\.\d{4,}$/;
const FINE_LATITUDE = /\.\d{3,} ?[NS]\b/;
const FINE_LONGITUDE = /\.\d{3,} ?[EW]\b/;

/** Reads the values of one line. Each may need the others to show what it means. */
export class LineValues {
  /** A value that can be read in two ways. The line then gives no reading. */
  ambiguous: string | undefined;

  constructor(
    private readonly memory: FieldMemory,
    private readonly texts: readonly string[],
    /** Semicolons between values suggest that the comma has another use. */
    private readonly hasSemicolons = false,
  ) {}

  /** A value with no unit after it. `hasUnit` is for one whose field has a unit, which makes `0740` a number. */
  scalar(field: string, text: string, hasUnit: boolean): Scalar {
    if (!hasUnit && this.memory.identifiers.has(field, text)) return text;
    if (PLAIN_NUMBER.test(text)) return Number(text);
    if (hasUnit && /^\d{1,15}(e\d+)?$/i.test(text)) return readNumber(withSignedExponent(text)) ?? text;
    const scalar = readScalar(text);
    if (typeof scalar !== 'number' && !COMMA_GROUPS.test(text)) return scalar;
    return this.number(text, hasUnit) ?? text;
  }

  /** Undefined if the quantity is in doubt, and must stay text. */
  quantity(field: string, { digits, unit }: Quantity): Value | undefined {
    const isHemisphere = HEMISPHERE.test(unit);
    const isPosition = isHemisphere && POSITION_NAME.test(field);
    const value = this.number(digits, !isPosition);
    if (value === undefined) return undefined;
    if (!isHemisphere) return { value, unit };
    const isNegative = /(^|\W)[SW]/i.test(unit);
    if (isPosition) return { value: isNegative && value !== null ? -Math.abs(value) : value };
    // S and W are also siemens and watts, and the wind has them too.
    if (isNegative && (DEGREES_AND_MINUTES.test(digits) || this.looksLikePosition())) return undefined;
    return /^[\u00b0d]/.test(unit) ? undefined : { value, unit };
  }

  /** A table's cell. Any word may follow a number there, so only a known unit counts. */
  cell(field: string, text: string, hasUnit: boolean): Value {
    const value = this.scalar(field, text, hasUnit);
    const quantity =
      typeof value === 'string' && !this.memory.identifiers.has(field, text) ? readQuantity(text) : undefined;
    if (quantity === undefined) return { value };
    const isMeasured = isKnownUnit(quantity.unit) || POSITION_NAME.test(field);
    return (isMeasured ? this.quantity(field, quantity) : undefined) ?? { value };
  }

  /** As `readNumber`, but a mark that may group thousands is read as the config and the line show it to be meant. */
  number(digits: string, hasUnit: boolean): number | null | undefined {
    const { memory } = this;
    const { decimal, thousands } = memory.host.config;
    if (decimal === ',' && hasUnit && POINT_GROUPS.test(digits)) return Number(digits.replaceAll('.', ''));
    if (!digits.includes(',')) return readExactNumber(digits);
    const grouped = readNumber(digits.replaceAll(',', ''));
    // `100,200,300 mg` may be three values.
    if (COMMA_GROUPS.test(digits)) return thousands !== undefined || digits.includes(',0') ? grouped : undefined;
    if (!TWO_MEANINGS.test(digits)) {
      memory.hasDecimalCommas ||= hasUnit && STARTS_WITH_DECIMAL_COMMA.test(digits);
      return readNumber(digits);
    }
    const mark = decimal ?? (thousands === undefined ? this.decimalMark(hasUnit) : '.');
    if (mark === undefined) this.ambiguous = digits;
    return mark === '.' ? grouped : readNumber(digits);
  }

  private decimalMark(hasUnit: boolean): '.' | ',' | undefined {
    const hasPoint = this.texts.some((text) => STARTS_WITH_POINT.test(text));
    const hasComma = this.memory.hasDecimalCommas || this.texts.some((text) => STARTS_WITH_DECIMAL_COMMA.test(text));
    const suggestsComma = hasComma || (this.hasSemicolons && !hasUnit);
    return hasPoint === suggestsComma ? undefined : hasPoint ? '.' : ',';
  }

  private looksLikePosition(): boolean {
    const all = this.texts.join(' ');
    return FINE_LATITUDE.test(all) && FINE_LONGITUDE.test(all);
  }
}
