import type { CoreContext } from '../core/context.ts';
import type { CommandLedger } from './command-ledger.ts';
import type { Directory } from './directory.ts';

/** What every forward peer is given. */
export interface ForwardContext extends CoreContext {
  readonly ledger: CommandLedger;
  readonly peers: Directory;
}
