import { parseArgs, type ParseArgsConfig } from 'node:util';
import { UserError } from '../base/errors.ts';
import { nearest } from '../base/settings.ts';

export const BAD_USAGE = 2;

/** The flags by which every command finds the gateway. */
export const LOCATION_FLAGS = { config: { type: 'string', short: 'c' }, data: { type: 'string' } } as const;

type Options = NonNullable<ParseArgsConfig['options']>;
type Parsed<Flags extends Options> = ReturnType<typeof parseArgs<{ options: Flags; allowPositionals: true }>>;

/** Parses a command's arguments. `names` are its positional ones; those that may be left out are in [brackets]. */
export function parseArguments<const Flags extends Options>(
  args: string[],
  options: Flags,
  names: readonly string[] = [],
): Parsed<Flags> {
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind !== 'option') continue;
    if (!Object.hasOwn(options, token.name)) {
      const known = Object.keys(options);
      const guess = known.length > 0 ? ` Did you mean --${nearest(token.name, known)}?` : '';
      throw new UserError(`unknown option ${token.rawName}.${guess}`, BAD_USAGE);
    }
  }
  let parsed: Parsed<Flags>;
  try {
    parsed = parseArgs({ args, options, allowPositionals: true });
  } catch (error) {
    throw new UserError(error instanceof Error ? error.message : String(error), BAD_USAGE);
  }
  const { length } = parsed.positionals;
  if (length > names.length)
    throw new UserError(`unexpected argument "${parsed.positionals[names.length]}"`, BAD_USAGE);
  if (length < names.length && !names[length].startsWith('['))
    throw new UserError(`${names[length]} is missing`, BAD_USAGE);
  return parsed;
}
