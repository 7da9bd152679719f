import { isLocal, showAddress } from '../../platform/server.ts';
import type { ConfigFile } from './schema.ts';

function* repeats(what: string, values: readonly string[]): Iterable<string> {
  const repeated = new Set(values.filter((value, i) => values.indexOf(value) !== i));
  for (const value of repeated) yield `${what} ${JSON.stringify(value)} is given twice. Change or remove one`;
}

/** What is wrong between keys that are each valid. */
export function* conflicts(config: ConfigFile): Iterable<string> {
  const { device, listener = [], upstream } = config;
  const addresses = listener.flatMap(({ bind }) => bind.map(showAddress)).filter((address) => !address.endsWith(':0'));
  yield* repeats(
    'device.name',
    device.map(({ name }) => name),
  );
  yield* repeats(
    'device.path',
    device.flatMap(({ path }) => path ?? []),
  );
  yield* repeats(
    'upstream.name',
    upstream.map(({ name }) => name),
  );
  yield* repeats(
    'component.name',
    config.component.map(({ name }) => name),
  );
  yield* repeats('listener.bind', addresses);

  for (const { bind, allow_anonymous, tls } of listener) {
    const open = bind.find((address) => !isLocal(address));
    if (open !== undefined && allow_anonymous !== true && config.auth === undefined && tls?.ca === undefined) {
      const fix = 'Add an [auth] table, require client certificates with tls.ca, or set allow_anonymous = true';
      yield `listener.bind ${showAddress(open)} can be reached from the network, but nobody could log in. ${fix}`;
    }
  }
}
