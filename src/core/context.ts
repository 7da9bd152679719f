import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import type { Storage } from '../log/storage.ts';
import type { Stream } from '../log/stream.ts';
import type { Broker } from './broker.ts';

/** What is given to whatever both links to the core and works with the journal. */
export interface CoreContext {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly limits: Limits;
  readonly broker: Broker;
  readonly storage: Storage;
  readonly journal: Stream;
}
