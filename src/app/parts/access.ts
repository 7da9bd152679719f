import type { Part } from '../part.ts';
import type { Services } from '../services.ts';

export function accessPart(_services: Services): Part {
  return {};
}
