/** An instrument that answers each of several questions with one line, as SCPI instruments do. */
import type { Timer } from '../../../base/clock.ts';
import type { Command } from '../../../readings/commands/queue.ts';
import type { WakePolicy } from '../../../ring/layout.ts';
import type { Decoder, DecoderHost, Format } from '../../decoder.ts';
import { messageBytes, noAnswerTo } from '../../settings.ts';
import { Framer } from '../framer.ts';
import { nameQueryUnits, publishAnswers } from './answers.ts';
import { problems, settings, type QueryPoll, type QuerySettings } from './config.ts';
import { Dialogue } from './dialogue.ts';

const OPEN_PAUSE_MS = 100;

interface Poll {
  config: QueryPoll;
  dueMs: number;
  /** Of the round that is under way. */
  answers: (string | undefined)[];
  problem?: string;
}

function lineFramer(host: DecoderHost<QuerySettings>, onLine: (line: string) => void): Framer {
  const { delimiter = 'line', idle_gap } = host.config;
  return new Framer(host, { delimiter, idleMs: idle_gap }, (bytes, start, end) => {
    const line = bytes.toString('latin1', start, end).trim();
    if (line !== '') onLine(line);
  });
}

class Instrument implements Decoder {
  readonly wake: WakePolicy;
  private readonly framer: Framer;
  private readonly dialogue: Dialogue;
  private readonly polls: Poll[];
  private commands: Command[] = [];
  private running: Command | undefined;
  private timer: Timer;
  private isIdle = false;
  private wasCommand = false;

  constructor(private readonly host: DecoderHost<QuerySettings>) {
    const { poll, init, timeout } = host.config;
    this.dialogue = new Dialogue(host, () => this.framer.dropPartial());
    this.framer = lineFramer(host, (line) => this.dialogue.onLine(line));
    // The further lines of an answer must be seen before the next question is asked.
    this.wake = { ...this.framer.wake, delayMs: 0 };
    // What the instrument says to `init` must be over before the first question.
    const startMs = OPEN_PAUSE_MS + (init.length > 0 ? timeout : 0);
    this.polls = poll.map((config) => ({ config, dueMs: host.clock.monotonicMs() + startMs, answers: [] }));
    this.timer = host.clock.after(startMs, () => this.schedule());
    nameQueryUnits(host);
  }

  get problem(): string | undefined {
    return this.polls.flatMap(({ problem }) => problem ?? []).join('; ') || undefined;
  }

  push(bytes: Buffer, start: number, end: number, arrivalMs: number, isDamaged?: boolean): void {
    this.framer.push(bytes, start, end, arrivalMs, isDamaged);
  }

  command(command: Command): void {
    this.commands.push(command);
    if (this.isIdle) this.schedule();
  }

  close(): void {
    this.isIdle = false;
    this.timer.cancel();
    this.dialogue.close();
    this.framer.close();
    this.running?.finish({ status: 'unknown', reason: 'the port closed' });
    for (const command of this.commands) command.finish({ status: 'refused', reason: 'the port closed' });
  }

  /** Commands and whole rounds take turns. A command never comes between the queries of one reading. */
  private schedule(): void {
    const { clock } = this.host;
    this.timer.cancel();
    this.commands = this.commands.filter(({ isFinished }) => !isFinished);
    const poll = this.polls.reduce((first, other) => (other.dueMs < first.dueMs ? other : first));
    const waitMs = poll.dueMs - clock.monotonicMs();
    const command = waitMs > 0 || !this.wasCommand ? this.commands.shift() : undefined;
    this.wasCommand = command !== undefined;
    this.isIdle = command === undefined && waitMs > 0;
    if (command !== undefined) return this.run(command);
    if (this.isIdle) {
      this.timer = clock.after(Math.ceil(waitMs), () => this.schedule());
      return;
    }
    poll.dueMs = Math.max(poll.dueMs + poll.config.every, clock.monotonicMs());
    this.query(poll);
  }

  private query(poll: Poll): void {
    const { host } = this;
    const { name, queries, timeout = host.config.timeout } = poll.config;
    const bytes = messageBytes(queries[poll.answers.length].send, host.config);
    const done = (answer: string | undefined): void => {
      poll.answers.push(answer);
      if (answer === undefined) {
        poll.problem = `${name}: ${noAnswerTo(bytes)}`;
        host.reject('timeout', poll.problem);
      }
      if (poll.answers.length < queries.length) return;
      if (!poll.answers.includes(undefined)) poll.problem = undefined;
      publishAnswers(host, poll.config, poll.answers.splice(0));
    };
    const next = (): void => (poll.answers.length > 0 ? this.query(poll) : this.schedule());
    this.dialogue.ask({ bytes, timeoutMs: timeout, needsAnswer: true, done, next });
  }

  private run(command: Command): void {
    const { config } = this.host;
    const text = command.message.payload().toString();
    const bytes = messageBytes(text, config);
    const needsAnswer = text.includes('?');
    const done = (answer: string | undefined): void => {
      if (answer !== undefined) command.finish({ status: 'confirmed', answer });
      else command.finish(needsAnswer ? { status: 'unknown', reason: noAnswerTo(bytes) } : { status: 'written' });
    };
    this.running = command;
    command.onSent();
    this.dialogue.ask({ bytes, timeoutMs: config.timeout, needsAnswer, done, next: () => this.schedule() });
  }
}

/** Takes the lines of a recording as the answers to each poll's queries, in the order of the config. */
function replay(host: DecoderHost<QuerySettings>): Decoder {
  const { poll } = host.config;
  const answers: string[] = [];
  let index = 0;
  nameQueryUnits(host);
  const framer = lineFramer(host, (line) => {
    answers.push(line);
    if (answers.length < poll[index].queries.length) return;
    publishAnswers(host, poll[index], answers.splice(0));
    index = (index + 1) % poll.length;
  });
  return { wake: framer.wake, push: framer.push.bind(framer), close: () => framer.close() };
}

export const format: Format<QuerySettings> = { settings, problems, replay, decoder: (host) => new Instrument(host) };
