import { configPath, loadConfig } from '../app/config/load.ts';
import { homeAssistantWarnings } from '../dashboard/home-assistant/fit.ts';
import { deviceWarnings } from '../devices/config.ts';
import { LOCATION_FLAGS, parseArguments } from './arguments.ts';

export async function main(args: string[]): Promise<number> {
  const { values } = parseArguments(args, LOCATION_FLAGS);
  const config = loadConfig(values);
  for (const device of config.device)
    for (const warning of deviceWarnings(device)) console.error(`warning: ${warning}`);
  for (const upstream of config.upstream)
    for (const warning of homeAssistantWarnings(upstream)) console.error(`warning: ${warning}`);
  const path = configPath(values);
  console.log(path === undefined ? 'There is no config file, so the defaults apply.' : `${path} is valid.`);
  return 0;
}
