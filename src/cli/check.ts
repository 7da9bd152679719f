import { configPath, loadConfig } from '../app/config/load.ts';
import type { Config } from '../app/config/schema.ts';
import { homeAssistantWarnings } from '../dashboard/home-assistant/fit.ts';
import { deviceWarnings } from '../devices/config.ts';
import { LOCATION_FLAGS, parseArguments } from './arguments.ts';

/** What is valid but probably a mistake. */
export function configWarnings({ device, upstream }: Config): string[] {
  return [
    ...device.flatMap((one) => [...deviceWarnings(one)]),
    ...upstream.flatMap((one) => [...homeAssistantWarnings(one)]),
  ];
}

export async function main(args: string[]): Promise<number> {
  const { values } = parseArguments(args, LOCATION_FLAGS);
  for (const warning of configWarnings(loadConfig(values))) console.error(`warning: ${warning}`);
  const path = configPath(values);
  console.log(path === undefined ? 'There is no config file, so the defaults apply.' : `${path} is valid.`);
  return 0;
}
