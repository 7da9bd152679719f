import type { Message } from '../base/message.ts';
import type { SavedBoot } from './boots.ts';
import type { SavedCounters } from './counters.ts';
import type { SavedRepeats } from './repeats.ts';

/** Which of a stream's messages are due to a channel. */
export interface Selection {
  filters: readonly string[];
  /** Messages from this origin are not due: they would return to where they came from. */
  origin?: string;
}

export interface SavedChannel extends Selection {
  name: string;
  /** Every due message before this offset has been delivered or dropped. */
  cursor: number;
  accepted: number;
  delivered: number;
  dropped: Record<string, number>;
  /** `accepted` is not to be trusted: the messages after the cursor must be counted again. */
  uncounted: boolean;
  /** Whatever the channel's user keeps with it. */
  settings?: unknown;
}

/** The offsets from the first up to the second. */
export type OffsetRange = [number, number];

/** A stream's state record. Each segment starts with a whole one; those after it hold what changed. */
export interface StreamState {
  whole?: true;
  counters?: SavedCounters;
  channels?: SavedChannel[];
  removedChannels?: string[];
  repeats?: SavedRepeats;
  /** Batches that a crash left incomplete. Readers skip them. */
  voids?: OffsetRange[];
  /** Offsets that recovery jumped over, which no message has. */
  gaps?: OffsetRange[];
  boots?: SavedBoot[];
}

export function isFromElsewhere({ origin }: Selection, message: Message): boolean {
  return message.origin === '' || message.origin !== origin;
}
