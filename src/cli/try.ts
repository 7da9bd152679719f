import { findDataFolder, parseConfig, readConfig } from '../app/config/load.ts';
import { printable, quote } from '../base/logger.ts';
import { callGateway } from '../platform/control.ts';
import { LOCATION_FLAGS, parseArguments, TEXT, UsageError } from './arguments.ts';
import { timeOption } from './stream-request.ts';

export async function main(args: string[]): Promise<number> {
  const { values } = parseArguments(args, { ...LOCATION_FLAGS, from: TEXT, to: TEXT });
  const [from, to] = [timeOption('--from', values.from), timeOption('--to', values.to)];
  if ((from ?? 0) > (to ?? Infinity)) throw new UsageError('--to is before --from');
  const { document, path } = readConfig(values);
  const { rule, summary } = document;
  // Checked here too, so that an error names the file.
  parseConfig({ rule, summary }, {}, path);
  const { readings, rules } = await callGateway(
    findDataFolder(values),
    { command: 'try', from, to, rule, summary },
    (line) => console.log(printable(line)),
    process.stdout,
  );
  if (readings === 0) console.error('warning: no stored reading in that time matches a rule or a summary');
  for (const { name, evaluated, nulls, problem } of rules) {
    const warning = `warning: rule ${printable(quote(name))}`;
    if (nulls > 0) console.error(`${warning} was null for ${nulls} of ${evaluated} readings`);
    if (problem !== undefined) console.error(`${warning}: ${problem}`);
  }
  return 0;
}
