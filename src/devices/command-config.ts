import * as v from 'valibot';
import { duration, interval, text } from '../base/settings.ts';

/** The keys of a `[[device]]` table that concern commands. */
export const commandSettings = {
  line_ending: v.optional(text, '\n'),
  boot_delay: v.optional(duration, '2500ms'),
  command_ttl: v.optional(interval, '60s'),
};
