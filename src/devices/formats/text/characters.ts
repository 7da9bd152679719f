/** Tells text from line noise. */
import { isUtf8 } from 'node:buffer';

const ANSI_CODES = /\x1b\[[0-9;?]{0,32}[A-Za-z]/g;
/** A byte order mark, and the STX and ETX that many instruments put around a line. */
const WRAPPING = /^[\ufeff\x02]|\x03$/g;
const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/;
/** Less those that barcodes hold (STX to EOT, and FS to US), and ESC. */
const CONTROLS_IN_EXACT_TEXT = /[\x00\x01\x05-\x08\x0b\x0c\x0e-\x1a\x7f-\x9f]/;

/** The frame as text, from UTF-8 or else Latin-1; undefined if it is noise. Unless `isExact`, colour codes are removed. */
export function readText(frame: Buffer, isExact: boolean): string | undefined {
  const isUnicode = isUtf8(frame);
  if (!isUnicode && frame.reduce((count, byte) => count + (byte >> 7), 0) * 2 > frame.length) return undefined;
  const whole = frame.toString(isUnicode ? 'utf8' : 'latin1');
  const text = isExact ? whole : whole.replace(ANSI_CODES, '').replace(WRAPPING, '');
  return (isExact ? CONTROLS_IN_EXACT_TEXT : CONTROLS).test(text) ? undefined : text;
}

/** Enough `evidence` to believe that noise has ended: random bytes reach it about once in ten million lines. */
export const CONVINCING_BITS = 24;
const LINE_END_BITS = 4;

/**
 * How much likelier a sensor is to print this line than noise is to look like it, in bits. Each character counts for the
 * logarithm of its share in what sensors print, against the 1 in 256 that it has in noise.
 */
export function evidence(text: string, line: Buffer): number {
  const count = (kind: RegExp): number => text.length - text.replace(kind, '').length;
  const other = count(/[^\0-\x7f]/g);
  const isLatin1 = !isUtf8(line);
  const bits = 3 * count(/[\d \t.,:;="{}-]/g) + 2 * count(/[a-z]/g) + count(/[A-Z]/g) + (isLatin1 ? -3 : 4) * other;
  return bits + LINE_END_BITS;
}
