import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import type { Broker } from '../core/broker.ts';
import type { Storage } from '../log/storage.ts';
import type { Stream } from '../log/stream.ts';
import type { CommandLedger } from './command-ledger.ts';
import type { Directory } from './directory.ts';

/** What every forward peer is given. */
export interface ForwardContext {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly limits: Limits;
  readonly broker: Broker;
  readonly storage: Storage;
  readonly journal: Stream;
  readonly ledger: CommandLedger;
  readonly peers: Directory;
}
