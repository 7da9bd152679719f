import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import type { Broker } from '../core/broker.ts';
import type { CommandLedger } from '../forward/command-ledger.ts';
import type { Directory } from '../forward/directory.ts';
import type { Storage } from '../log/storage.ts';
import type { Stream } from '../log/stream.ts';
import type { SerialContext } from '../platform/serial-port.ts';

/** What every device is given. */
export interface DeviceContext extends SerialContext {
  readonly logger: Logger;
  readonly limits: Limits;
  readonly broker: Broker;
  readonly storage: Storage;
  readonly journal: Stream;
  readonly ledger: CommandLedger;
  readonly peers: Directory;
}
