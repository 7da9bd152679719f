/** How many digits a whole number, zero or more, has. */
export function decimalLength(value: number): number {
  let length = 1;
  for (let power = 10; power <= value; power *= 10) length++;
  return length;
}

/** Writes its digits without making a string, and returns the index after them. */
export function writeDecimal(value: number, bytes: Buffer, at: number): number {
  const end = at + decimalLength(value);
  for (let i = end - 1; i >= at; i--) {
    const rest = Math.floor(value / 10);
    bytes[i] = 0x30 + (value - rest * 10);
    value = rest;
  }
  return end;
}
