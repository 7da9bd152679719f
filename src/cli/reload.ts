import { findDataFolder } from '../app/config/load.ts';
import { callGateway } from '../platform/control.ts';
import { LOCATION_FLAGS, parseArguments } from './arguments.ts';

export async function main(args: string[]): Promise<number> {
  const { values } = parseArguments(args, LOCATION_FLAGS);
  await callGateway(findDataFolder(values), { command: 'reload' });
  console.log('The gateway is running on the new config.');
  return 0;
}
