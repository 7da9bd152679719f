import { quote } from '../../../base/logger.ts';
import type { DecoderHost } from '../../decoder.ts';
import { StepTimer } from '../quiet.ts';

/** An answer that has not come this long after its timeout, or after two more timeouts if that is longer, is lost. */
const MIN_LATE_MS = 4000;
/** The further lines of a long answer come within this time. */
const PAUSE_MS = 20;

export interface Question {
  readonly bytes: Buffer;
  readonly timeoutMs: number;
  /** False for a command that may have no answer. */
  readonly needsAnswer: boolean;
  /** Called at the answer, or at the timeout. */
  done(answer: string | undefined): void;
  /** Called after `done`, when the next question may be asked. */
  next(): void;
}

/**
 * One question at a time. An answer does not say which question it is for. So after a timeout nothing is asked until the
 * late answer has come, or is taken to be lost.
 */
export class Dialogue {
  private open: { question: Question; isLate: boolean } | undefined;
  private readonly timer: StepTimer;

  constructor(
    private readonly host: DecoderHost,
    /** Called when an answer is taken to be lost. */
    private readonly onLost: () => void,
  ) {
    this.timer = new StepTimer(host.clock);
  }

  ask(question: Question): void {
    const { writer } = this.host;
    this.open = { question, isLate: false };
    this.timer.after(question.timeoutMs, () => {
      question.done(undefined);
      this.open = { question, isLate: true };
      this.timer.after(question.needsAnswer ? Math.max(MIN_LATE_MS, 2 * question.timeoutMs) : 0, () => {
        if (question.needsAnswer) this.onLost();
        this.end(question);
      });
    });
    if (writer.backlogBytes === 0) writer.write(question.bytes);
  }

  onLine(line: string): void {
    const { open, host } = this;
    if (open === undefined) return host.log(line);
    // Some instruments echo what they are sent.
    if (line === open.question.bytes.toString('latin1').trim()) return;
    if (open.isLate) host.reject('late', `the answer ${quote(line)} came late. If that goes on, raise timeout`);
    else open.question.done(line);
    this.end(open.question);
  }

  close(): void {
    this.timer.cancel();
    this.open = undefined;
  }

  private end(question: Question): void {
    this.open = undefined;
    this.timer.after(PAUSE_MS, () => question.next());
  }
}
