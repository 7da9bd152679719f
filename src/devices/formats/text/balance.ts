/** What balances and other instruments with one value print. The unit stays in the reading: operators switch it. */
import { isKnownUnit, readNumber } from './values.ts';

export type Weighing = { value: number; unit?: string; stable?: boolean } | { overload: true };

const MAX_LENGTH = 48;
/** A&D's `ST,` and `US,`, with the `GS,` or `NT,` that indicators add; MT-SICS's `S S` and `S D`; Sartorius's `N`. */
const HEADER = /^(?:(ST|US|QT),(?:(?:GS|NT|TR),)?|S ([SD]) |[NG] +(?=[+-]))/;
const OVERLOAD = /^(OL,|S [+-]$)/;
/** Ohaus marks a value that has not settled with `?`. */
const AMOUNT = /^([+-]?) *(\d+(?:[.,]\d+)?)[ ,]*([^\d\s?]\S*)?( +\?)?(?: +(?:N|G|NET))?$/;

export function readWeighing(line: string): Weighing | number | undefined {
  if (line.length > MAX_LENGTH) return undefined;
  if (OVERLOAD.test(line)) return { overload: true };
  const [header = '', code, sicsCode] = HEADER.exec(line) ?? [];
  const [, sign, digits, unit, doubt] = AMOUNT.exec(line.slice(header.length).trim()) ?? [];
  if (digits === undefined || (unit !== undefined && !isKnownUnit(unit))) return undefined;
  const value = readNumber(sign + digits) ?? 0;
  const state = code ?? sicsCode ?? doubt;
  if (state !== undefined) return { value, unit, stable: ['ST', 'QT', 'S'].includes(state) };
  if (unit !== undefined) return /\d,[^\d]/.test(line) ? undefined : { value, unit };
  // Sartorius leaves the unit out until the value has settled.
  if (header !== '') return { value, stable: false };
  return /^[+-] /.test(line) ? value : undefined;
}
