import { table } from '../../base/settings.ts';

/** The `[mqtt]` table. */
export const mqttSchema = table({});
