import type { Part } from '../part.ts';
import type { Services } from '../services.ts';

export function forwardPart(_services: Services): Part {
  return {};
}
