import { type Arguments, callGateway } from '../platform/control.ts';

/**
 * Passes on a command's events until Ctrl-C, or until `onEvent` calls `stop`. While the output is not being taken, neither
 * are the events: the gateway then leaves some out and says so, and memory stays flat.
 */
export async function watchGateway<Event>(
  folder: string,
  request: Arguments & { command: string },
  onEvent: (event: Event, stop: () => void) => void,
): Promise<void> {
  let isStopped = false;
  await new Promise<void>((resolve, reject) => {
    const stop = (): void => resolve(void (isStopped = true));
    process.on('SIGINT', stop).on('SIGTERM', stop);
    const onItem = (item: unknown): void => (isStopped ? undefined : onEvent(item as Event, stop));
    callGateway(folder, request, onItem, process.stdout).then(stop, reject);
  });
}
