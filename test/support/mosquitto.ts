import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { freePort } from './network.ts';
import { start } from './process.ts';
import { tempFolder } from './suite.ts';
import { waitFor } from './wait.ts';

/** A Mosquitto of the test's own. `settings` are further lines for its listener. */
export async function startMosquitto({ port = 0, settings = '' } = {}) {
  port ||= await freePort();
  const file = join(tempFolder(), 'mosquitto.conf');
  const lines = [
    `user ${userInfo().username}`,
    'max_queued_messages 0',
    `listener ${port} 127.0.0.1`,
    'allow_anonymous true',
  ];
  writeFileSync(file, `${lines.join('\n')}\n${settings}\n`);
  const running = start('mosquitto', ['-c', file]);
  await running.printed(/mosquitto version \S+ running/);
  // Mosquitto 2.0 forgets a signal that comes just as it says that it is running.
  const stop = async (signal = 'SIGTERM') => {
    await waitFor('Mosquitto to end', () => !running.child.kill(signal));
    return running.ended;
  };
  return Object.assign(running, { stop, port, url: `mqtt://127.0.0.1:${port}` });
}
