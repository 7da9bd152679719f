/** What is stored for an upstream is found by its name. */
export const CHANNEL_PREFIX = '$upstream/';

/** Its channel on the journal, and the origin of what it brings in. */
export function channelName(upstream: string): string {
  return CHANNEL_PREFIX + upstream;
}

/** A name is a user's text, so all but plain letters and digits are escaped. */
export function setAsideFolder(upstream: string): string {
  return `set-aside/${upstream.replace(/[^a-z\d-]/gu, (char) => `_${Buffer.from(char).toString('hex')}`)}`;
}
