import { quote } from '../../base/logger.ts';
import { checkJson } from '../../wire/json.ts';
import type { Decoder, DecoderHost } from '../decoder.ts';
import { LineDecoder } from '../lines.ts';

/** One JSON value on each line. */
export function decoder(host: DecoderHost): Decoder {
  return new LineDecoder(host, (bytes, start, end) => {
    const verdict = checkJson(bytes, start, end, host.limits.nesting);
    if (verdict === 'valid') return host.json(bytes, start, end);
    const line = bytes.toString('utf8', start, end);
    if (verdict === 'too-deep') host.reject('too-deep', `a line is nested deeper than limits.nesting: ${quote(line)}`);
    else if (line.trim() !== '') host.reject('invalid-json', `a line is not valid JSON: ${quote(line)}`);
  });
}
