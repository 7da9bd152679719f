import type { DeviceConfig } from './config.ts';
import type { Decoder, DecoderHost } from './decoder.ts';
import { type DetectedPort, Detector } from './detect/detector.ts';
import { FORMATS } from './formats/table.ts';

/** Raw bytes look the same at any rate. */
export function findsBaud({ baud, format }: DeviceConfig): boolean {
  return baud === 'auto' && format !== 'raw';
}

/** These keys say that the device prints text. */
function findsFormat({ format, pattern, columns, delimiter, idle_gap }: DeviceConfig): boolean {
  return format === 'auto' && (pattern ?? columns ?? delimiter ?? idle_gap) === undefined;
}

/** The format's own decoder where the config leaves nothing to find out, and else a detector. */
export async function chooseDecoder(
  config: DeviceConfig,
): Promise<(host: DecoderHost, port?: DetectedPort) => Decoder> {
  const { decoder } = await FORMATS[config.format]();
  return (host, port) => (findsFormat(config) || port?.tuning !== undefined ? new Detector(host, port) : decoder(host));
}
