import type { ForwardContext } from '../forward/context.ts';
import type { SerialContext } from '../platform/serial-port.ts';

/** What every device is given. */
export type DeviceContext = SerialContext & ForwardContext;
