import type { DecoderHost } from '../../decoder.ts';
import { nameUnits } from '../declared-fields.ts';
import { readExactNumber, readNumber, readQuantity, withSignedExponent } from '../text/numbers.ts';
import type { Query, QueryPoll, QuerySettings } from './config.ts';

export function nameQueryUnits(host: DecoderHost<QuerySettings>): void {
  nameUnits(
    host,
    host.config.poll.map(({ name, queries }) => ({ id: name, fields: queries })),
  );
}

/** An instrument parts the items of a list with commas or spaces, so such an answer stays text. */
function readAnswer(answer: string, { invalid, units }: Query): { value: number | string | null; unit?: string } {
  if (/,|\d \d/.test(answer)) return { value: answer };
  const quantity = readNumber(answer) === undefined ? readQuantity(answer) : undefined;
  const digits = quantity?.digits ?? (units === undefined ? answer : withSignedExponent(answer));
  const value = readExactNumber(digits);
  if (value === undefined) return { value: answer };
  return value !== null && invalid.includes(value) ? { value: null } : { value, unit: quantity?.unit };
}

/** A query with no answer is null. If none has an answer, there is no reading. */
export function publishAnswers(host: DecoderHost, poll: QueryPoll, answers: readonly (string | undefined)[]): void {
  if (answers.every((answer) => answer === undefined)) return;
  const fields = poll.queries.map((query, i) => {
    const answer = answers[i];
    if (answer === undefined) return [query.name, null];
    const { value, unit } = readAnswer(answer, query);
    if (unit !== undefined && query.units === undefined) host.unit(`${poll.name}/${query.name}`, unit);
    return [query.name, value];
  });
  host.value(Object.fromEntries(fields), poll.name);
}
