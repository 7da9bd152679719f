/** How numbers are spelled, with and without a unit. Nothing here depends on the rest of the line. */
import { NOT_A_NUMBER } from '../../../wire/json-repair.ts';
import { isKnownUnit } from './units.ts';

/** Most numbers are like this, and need no closer look. A longer whole number may be an id. */
export const PLAIN_NUMBER = /^[+-]?(?:0|[1-9]\d{0,4}|\d{1,15}\.\d+)$/;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
/** A printed exponent comes with a point or a sign, so `731052E4` is hexadecimal. Only `1e5` is short enough to pass. */
const HEX_WITH_E = /^(?![1-9]e\d$)\d+e\d+$/i;
export const DECIMAL_COMMA = /^[+-]?(\d+|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?$/i;
const THOUSANDS = /^[+-]?[1-9]\d{0,2}((,\d{3})+\.\d+|([ '\u00a0\u202f]\d{3})+([.,]\d+)?)$/;

/** The number that `text` spells, if any: null for one that is not finite. A lone comma is taken as the decimal mark. */
export function readNumber(text: string): number | null | undefined {
  if (PLAIN_NUMBER.test(text)) return Number(text);
  if (!/^[+\u2212-]?[\d.]/.test(text)) return NOT_A_NUMBER.test(text) ? null : undefined;
  let plain = withLeadingSign(text);
  if (THOUSANDS.test(plain)) plain = plain.replace(/,(?=.*\.)|[^\d.,+-]/g, '');
  if (DECIMAL_COMMA.test(plain)) plain = plain.replaceAll('.', '').replace(',', '.');
  return NUMBER.test(plain) && !HEX_WITH_E.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

/** As `readNumber`, but not for a whole number with more digits than a double holds, which would be rounded. */
export function readExactNumber(text: string): number | null | undefined {
  return /^[+-]?\d{16,}$/.test(text) && !Number.isSafeInteger(Number(text)) ? undefined : readNumber(text);
}

/** For a number that has a unit. There `25E3` is no hexadecimal id, so it is spelled as `readNumber` takes it. */
export function withSignedExponent(text: string): string {
  return HEX_WITH_E.test(text) ? text.replace(/e/i, 'e+') : text;
}

/** Scales print `12.5-`, and typesetters have a minus of their own. */
function withLeadingSign(text: string): string {
  return /^[\d.][\d.,]*-$/.test(text) ? `-${text.slice(0, -1)}` : text.replace('\u2212', '-');
}

export interface Quantity {
  /** The number, with its sign first. What a comma in it means is still open. */
  digits: string;
  unit: string;
}

const QUANTITY = /^([+\u2212-]?) *([\d.,]+(?:e[+-]?\d+)?|nan|inf|ovf)(-?)(\s*)([^\d\s.,:+-].{0,19}?)(-?)$/i;

/** Such as `23.1°C`, `512 counts`, `41.2 (kg)` or `12.5- kg`. */
export function readQuantity(text: string): Quantity | undefined {
  const parts = QUANTITY.exec(text);
  if (parts === null) return undefined;
  const [, signBefore, number, signAfter, space, printed, signAtEnd] = parts;
  const unit = /^[([].+[)\]]$/.test(printed) ? printed.slice(1, -1) : printed;
  let digits = (signBefore === '\u2212' ? '-' : signBefore) + signAfter + signAtEnd + number;
  if (!PLAIN_NUMBER.test(digits)) {
    // `25E3C` may be hexadecimal.
    if (isKnownUnit(unit) && !/^[\da-f]+$/i.test(text)) digits = withSignedExponent(digits);
    if (readNumber(digits.replace(/,(?=\d{3}\b)/g, '')) === undefined) return undefined;
  }
  // Any word may follow a space, but `12AB` and `21c` may be hexadecimal. Only with a known unit is a stray dash a sign.
  if (!isKnownUnit(unit)) {
    const isWord =
      space !== '' && /^\p{L}\S*$/u.test(printed) && text.startsWith(signBefore + number + space) && signAtEnd === '';
    const isSmallLetter = /^[acfw]$/.test(unit) && number.includes('.');
    if (!isWord && !isSmallLetter && !HEMISPHERE.test(unit)) return undefined;
  }
  // Sketches print * or ' for the degree sign, which is hard to type.
  return { digits, unit: unit.replace(/^[*'\u00ba\u00b0] ?/, '\u00b0') };
}

/** What follows a latitude or a longitude. */
export const HEMISPHERE = /^(?:[*\u00b0\u00ba] ?|deg(?:rees)? )?(?:[NSEW]|[Nn]orth|[Ss]outh|[Ee]ast|[Ww]est)$/;

/** A quantity whose unit is a known one, and no mere word. */
export function isMeasurement(text: string): boolean {
  const unit = readQuantity(text)?.unit;
  return unit !== undefined && (isKnownUnit(unit) || HEMISPHERE.test(unit));
}
