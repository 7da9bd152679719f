import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import type { Broker } from '../core/broker.ts';
import type { Storage } from '../log/storage.ts';
import type { Stream } from '../log/stream.ts';
import type { Network } from '../platform/connection.ts';

/** What components are given. */
export interface ComponentContext {
  readonly folder: { readonly path: string };
  readonly clock: Clock;
  readonly logger: Logger;
  readonly limits: Limits;
  readonly broker: Broker;
  readonly storage: Storage;
  readonly journal: Stream;
  readonly network: Network;
}
