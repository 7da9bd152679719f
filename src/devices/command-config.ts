import * as v from 'valibot';
import { duration, interval, keyword, text } from '../base/settings.ts';

/** The keys of a `[[device]]` table that concern commands and the forward protocol. */
export const commandSettings = {
  line_ending: v.optional(text, '\n'),
  boot_delay: v.optional(duration, '2500ms'),
  command_ttl: v.optional(interval, '60s'),
  layout: v.optional(keyword(['v1', 'v2', 'v3']), 'v3'),
};
