import { findDataFolder } from '../app/config/load.ts';
import { UserError } from '../base/errors.ts';
import { printable, quote } from '../base/logger.ts';
import { BAD_USAGE, LOCATION_FLAGS, parseArguments } from './arguments.ts';
import { watchGateway } from './watch.ts';

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseArguments(args, LOCATION_FLAGS, ['the word set-aside', '[NAME]']);
  const [action, name] = positionals;
  if (action !== 'set-aside') throw new UserError(`${quote(action)} is not known. Write set-aside`, BAD_USAGE);
  let count = 0;
  await watchGateway(findDataFolder(values), { command: 'component-set-aside', name }, (item) => {
    count++;
    console.log(printable(JSON.stringify(item)));
  });
  if (count === 0) console.error(`Nothing has been set aside${name === undefined ? '' : ` by ${quote(name)}`}.`);
  return 0;
}
