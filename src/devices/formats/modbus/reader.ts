import { decodeValue, objectJson, reorder } from '../typed-values.ts';
import { planBlocks, type Span } from './blocks.ts';
import { holdsBits, type PollConfig, type Register } from './config.ts';

export interface Read extends Span {
  /** The unit may well lack these registers, so an exception is no fault. */
  readonly isGuess?: boolean;
}

/** Yields each read, and is resumed with its data, or with undefined after an exception. */
export type Reads<Result> = Generator<Read, Result, Buffer | undefined>;

/** JSON; or why there is none; or undefined if the exceptions say why. */
export type PollResult = Buffer | string | undefined;

/** One poll's reads, apart from what carries them: a bus, a recording or a scan. */
export interface PollReader {
  readonly fields: readonly Pick<Register, 'name' | 'units'>[];
  read(): Reads<PollResult>;
}

/** A power of ten beyond this is a marker for "not implemented", such as SunSpec's 0x8000. */
const MAX_EXPONENT = 10;
const NO_SCALE = Buffer.alloc(2);

/** Each register's value as JSON. A register that the unit refused is null, and if it refused all there is no result. */
export function* readRegisters(
  registers: readonly Register[],
  maxRegisters: number,
  maxGap: number,
): Reads<[name: string, json: string][] | undefined> {
  const scales = registers.map(({ table, scale_address: address }) =>
    address === undefined ? undefined : { table, address, count: 1 },
  );
  const spans = [...registers, ...scales.filter((span) => span !== undefined)];
  const bytes = new Map<Span, Buffer>();
  for (const { parts, ...block } of planBlocks(spans, maxRegisters, maxGap)) {
    const data = yield block;
    if (data === undefined) continue;
    for (const part of parts) {
      const at = part.address - block.address;
      const bit = (data[at >> 3] >> (at & 7)) & 1;
      bytes.set(part, holdsBits(block.table) ? Buffer.of(bit) : data.subarray(2 * at, 2 * (at + part.count)));
    }
  }
  if (bytes.size === 0) return undefined;
  return registers.map((register, i) => {
    const [wire, scale] = [bytes.get(register), scales[i]];
    const scaleWire = scale === undefined ? NO_SCALE : bytes.get(scale);
    const exponent = scaleWire === undefined ? Infinity : reorder(scaleWire, register.order).readInt16BE();
    if (wire === undefined || Math.abs(exponent) > MAX_EXPONENT) return [register.name, 'null'];
    return [register.name, register.type === 'bool' ? String(wire[0] === 1) : decodeValue(wire, register, exponent)];
  });
}

export function listedReader({ registers, max_gap }: PollConfig, maxRegisters: number): PollReader {
  return {
    fields: registers,
    *read() {
      const values = yield* readRegisters(registers, maxRegisters, max_gap);
      return values && objectJson(values);
    },
  };
}
