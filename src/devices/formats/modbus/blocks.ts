import { holdsBits, type Register, WIDTHS } from './config.ts';

/** Registers that one request covers. */
export interface Block {
  table: Register['table'];
  address: number;
  count: number;
  registers: Register[];
}

/** Joins registers that adjoin or overlap. It never bridges a gap, since devices refuse addresses that they lack. */
export function planBlocks(registers: readonly Register[], maxRegisters: number): Block[] {
  const blocks: Block[] = [];
  for (const register of [...registers].sort((a, b) => a.address - b.address)) {
    const { table, address, type } = register;
    const end = address + WIDTHS[type];
    const last = blocks.findLast((block) => block.table === table);
    const limit = holdsBits(table) ? 16 * maxRegisters : maxRegisters;
    if (last !== undefined && address <= last.address + last.count && end - last.address <= limit) {
      last.count = Math.max(last.count, end - last.address);
      last.registers.push(register);
    } else {
      blocks.push({ table, address, count: end - address, registers: [register] });
    }
  }
  return blocks;
}
