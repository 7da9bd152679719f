/**
 * A 3.1.1 broker has one way to refuse a message: it hangs up, just as a bad link does. This tells the two apart.
 *
 *   The connection ended                           The next one
 *   with several messages in flight                starts with one in flight, and widens with each acknowledgement
 *   by a hang-up, with one in flight: the suspect  is a trial: it idles, is pinged, and only then sends the suspect, alone
 *   in a trial, before the suspect was sent        forgets the suspect: the link is at fault
 *   in a trial, by a hang-up on the suspect        is a trial that idles twice as long, until the evidence is enough
 *
 * Silence is never evidence, since a black hole looks the same.
 */
import type { Clock } from '../base/clock.ts';
import type { Message } from '../base/message.ts';

const ENOUGH_EVIDENCE = 6;
const FIRST_IDLE_MS = 250;
/** After this many of a topic's messages in a row, the next are set aside untried: each trial holds up all topics. */
const STREAK_FOR_BAN = 3;
const BAN_MS = 600_000;
const MAX_TOPICS = 256;

/** What a connection had out when it ended. */
export interface Evidence {
  inFlight: number;
  /** Names what was in flight, if it was alone and the broker hung up. */
  suspect: string | undefined;
  /** The broker's DISCONNECT had a code that blames a message. */
  isBlamed: boolean;
  /** The broker had acknowledged something else on this connection. */
  isWitnessed: boolean;
  /** It was a trial, and had not yet come to send anything. */
  wasIdle: boolean;
}

export class Suspicion {
  /** Whether the next connection starts with one message in flight. */
  isWary = false;
  private suspect: { name: string; evidence: number; trials: number } | undefined;
  /** The message that is to be set aside when it is next taken. */
  private verdict: { name: string; reason: string } | undefined;
  /** For each local topic with a conviction: how many in a row, and which message would make it one more. */
  private readonly streaks = new Map<string, { count: number; next: string | undefined; bannedUntilMs: number }>();

  constructor(private readonly clock: Clock) {}

  /** How long the next connection must idle before it sends; 0 unless it is a trial. */
  get idleMs(): number {
    return this.suspect === undefined ? 0 : FIRST_IDLE_MS * 2 ** this.suspect.trials;
  }

  /** Whether `verdictOn` need be asked. */
  get hasVerdicts(): boolean {
    return this.verdict !== undefined || this.streaks.size > 0;
  }

  /** Returns whether the suspect is now proven to be the cause. */
  weigh({ inFlight, suspect: name, isBlamed, isWitnessed, wasIdle }: Evidence): boolean {
    const known = this.suspect?.name === name ? this.suspect : undefined;
    this.isWary = inFlight > 0 || wasIdle;
    this.suspect = undefined;
    if (name === undefined) return false;
    const weight = isBlamed ? 3 : known === undefined ? 0 : isWitnessed ? 2 : 1;
    const evidence = (known?.evidence ?? 0) + weight;
    if (evidence >= ENOUGH_EVIDENCE) return true;
    this.suspect = { name, evidence, trials: known === undefined ? 0 : known.trials + 1 };
    return false;
  }

  /** Has the message set aside when it is next taken. */
  condemn(name: string, reason: string): void {
    this.verdict = { name, reason };
  }

  /** Gives every topic a fresh start. */
  pardon(): void {
    this.streaks.clear();
  }

  /** Why the message must be set aside unsent, if it must. */
  verdictOn(name: string, { topic }: Message): string | undefined {
    const verdict = this.verdict?.name === name ? this.verdict : undefined;
    const streak = this.streaks.get(topic.name);
    const nowMs = this.clock.monotonicMs();
    if (verdict === undefined) {
      if (streak === undefined) return undefined;
      if (nowMs < streak.bannedUntilMs) return `the broker hung up on the last ${streak.count} messages of this topic`;
      streak.next ??= name;
      return undefined;
    }
    const count = streak?.next === name ? streak.count + 1 : 1;
    this.verdict = undefined;
    if (this.streaks.size >= MAX_TOPICS) this.streaks.clear();
    this.streaks.set(topic.name, {
      count,
      next: undefined,
      bannedUntilMs: count < STREAK_FOR_BAN ? 0 : nowMs + BAN_MS,
    });
    return verdict.reason;
  }
}
