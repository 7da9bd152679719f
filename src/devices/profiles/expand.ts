/** Replaces each `profile` in a `[[device]]` table with the profile's keys, before the table is checked. */
import * as v from 'valibot';
import type { FileSettings } from '../../base/settings.ts';
import { quantityOf } from '../../readings/quantities.ts';
import { isObject } from '../../wire/json.ts';
import { namesTcp } from '../settings.ts';
import { findSource } from './library.ts';
import { isProfileFile, parseProfile, type Keys, type Profile } from './profile.ts';

/** Polls on one bus must agree on these. */
const LINE_KEYS = ['baud', 'data_bits', 'parity', 'stop_bits'];
/** A device that has one profile and no `[[device.poll]]` may give these keys of its poll itself, and any that the profile's poll has. */
const POLL_KEYS = ['unit', 'every'];

/** The message follows the device's name. */
class ProfileError extends Error {}

function load(given: unknown, files: FileSettings): Profile {
  const fail = (problem: string): ProfileError =>
    new ProfileError(`has profile = ${JSON.stringify(given)}, ${problem}`);
  if (typeof given !== 'string') throw fail('which must be a name or a file in quotes');
  let source: string;
  if (isProfileFile(given)) {
    const read = v.safeParse(files.contents, given);
    if (!read.success) throw fail(`which ${read.issues[0].message}`);
    source = read.output;
  } else {
    const found = findSource(given);
    if ('hint' in found) throw fail(`which is not a known profile.${found.hint}`);
    source = found.source;
  }
  const profile = parseProfile(source);
  if (typeof profile === 'string') throw fail(`in which ${profile}`);
  return { ...profile, device: withUnits(profile.device), poll: profile.poll && withUnits(profile.poll) };
}

/** Gives each field that is named as a quantity that quantity's unit, unless it has its own. */
function withUnits(keys: Keys): Keys {
  const named = (item: unknown, name: unknown): unknown => {
    const units = quantityOf(String(name))?.unit;
    return isObject(item) && units !== undefined ? { units, ...item } : item;
  };
  const entries = Object.entries(keys).map(([key, value]): [string, unknown] => {
    const items: unknown[] = [value].flat();
    if (key === 'frame') return [key, items.map((frame) => (isObject(frame) ? withUnits(frame) : frame))];
    if (key === 'fields' && isObject(value)) {
      return [key, Object.fromEntries(Object.entries(value).map(([name, field]) => [name, named(field, name)]))];
    }
    const isList = ['registers', 'queries', 'values'].includes(key);
    return [key, isList ? items.map((item) => named(item, isObject(item) && item.name)) : value];
  });
  return Object.fromEntries(entries);
}

/** The user's keys replace the profile's. `fields` and `tags` are merged, name by name. */
function override(base: Keys, { profile: _profile, ...own }: Keys): Keys {
  const merged = { ...base, ...own };
  for (const key of ['fields', 'tags']) {
    if (isObject(base[key]) && isObject(own[key])) merged[key] = { ...base[key], ...own[key] };
  }
  return merged;
}

function split(keys: Keys, names: readonly string[]): [named: Keys, others: Keys] {
  const entries = Object.entries(keys);
  return [
    Object.fromEntries(entries.filter(([key]) => names.includes(key))),
    Object.fromEntries(entries.filter(([key]) => !names.includes(key))),
  ];
}

/**
 * What the polls' profiles say of their device. A device that gives `baud` takes the rest of its line from them only if
 * every poll has the same, so that a new poll never changes a bus that works.
 */
function busKeys(profiles: readonly Profile[], pollCount: number, given: Keys): Keys {
  const parts = profiles.map(({ device }) => split(device, LINE_KEYS));
  const others = parts.reduce<Keys>((all, [, keys]) => ({ ...keys, ...all }), {});
  const lines = parts.map(([line]) => line).filter((line) => Object.keys(line).length > 0);
  const shown = new Set(lines.map(({ baud, parity = 'none' }) => `${String(baud)} baud with parity ${String(parity)}`));
  const isSetUp = given.baud !== undefined || namesTcp(given.path);
  if (isSetUp && (shown.size > 1 || lines.length < pollCount)) return others;
  // A unit that expects one stop bit takes a second for a pause, so two serve every unit.
  if (shown.size <= 1) return { ...others, ...(lines.find((line) => line.stop_bits === 2) ?? lines.at(0)) };
  throw new ProfileError(
    `needs baud and parity, since its profiles differ: ${[...shown].join(', and ')}. Set all its units to the same`,
  );
}

function expand(given: Keys, files: FileSettings): Keys {
  const own = given.profile === undefined ? undefined : load(given.profile, files);
  let device = given;
  if (own?.poll !== undefined && given.poll === undefined) {
    const [pollKeys, others] = split(given, [...POLL_KEYS, ...Object.keys(own.poll).filter((key) => key !== 'name')]);
    device = { ...others, poll: { name: own.poll.name ?? 'main', ...pollKeys } };
  }
  const profiles: Profile[] = [];
  const polls = [device.poll ?? []].flat().map((poll: unknown) => {
    if (!isObject(poll)) return poll;
    if (poll.profile === undefined) return override(own?.poll ?? {}, poll);
    const profile = load(poll.profile, files);
    if (profile.poll === undefined) {
      throw new ProfileError(
        `has profile = ${JSON.stringify(poll.profile)} on a poll, but it is for a whole [[device]]`,
      );
    }
    profiles.push(profile);
    return override(profile.poll, poll);
  });
  const base = { ...busKeys(profiles, polls.length, { ...own?.device, ...given }), ...own?.device };
  if (base.format === 'modbus' && namesTcp(given.path)) base.format = 'modbus-tcp';
  return override(base, polls.length > 0 ? { ...device, poll: polls } : device);
}

/** The table without `profile`; or what is wrong, in words that follow the device's name. */
export function expandProfiles(given: Keys, files: FileSettings): Keys | string {
  try {
    return expand(given, files);
  } catch (error) {
    if (error instanceof ProfileError) return error.message;
    throw error;
  }
}
