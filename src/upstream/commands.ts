/** What `ferrule upstream` asks of a running upstream. */
import { EnvelopeRenderer } from '../base/envelope.ts';
import { UserError } from '../base/errors.ts';
import type { Arguments, Call } from '../platform/control.ts';
import type { Upstream } from './upstream.ts';

const MAX_SHOWN_BYTES = 1024;

export interface RefusedMessage {
  upstream: string;
  ts: number;
  topic: string;
  reason: string;
  bytes: number;
  /** As a local subscriber saw it, cut short if it is long. */
  payload: string;
}

async function listRefused({ setAside, config }: Upstream, call: Call): Promise<void> {
  const reader = setAside.read();
  const envelopes = new EnvelopeRenderer();
  let isClosed = false;
  void call.closed.then(() => (isClosed = true));
  for (let isBehind = true; isBehind && !isClosed; await call.drained()) {
    isBehind = false;
    await reader?.scan((stored) => {
      const payload = envelopes.render(stored).payload();
      const item: RefusedMessage = {
        upstream: config.name,
        ts: stored.wallMs,
        topic: stored.topic.name,
        reason: stored.annotations.toString(),
        bytes: payload.length,
        payload: payload.toString('utf8', 0, MAX_SHOWN_BYTES),
      };
      isBehind = !call.emit(item);
      return !isBehind;
    });
  }
}

/** Resolves to a line for the user, unless the action streams its answer. */
export async function runCommand(upstream: Upstream, { action, since }: Arguments, call: Call): Promise<string | void> {
  if (action === 'refused') return listRefused(upstream, call);
  if (action === 'retry') return `${upstream.retry()} set aside will be sent again`;
  if (action === 'discard') return `${upstream.setAside.discard()} set aside were discarded`;
  if (action === 'skip') {
    const topic = await upstream.skip();
    return topic === undefined ? 'nothing is waiting' : `the oldest message, on ${topic}, will be set aside`;
  }
  if (action !== 'replay' || typeof since !== 'number') throw new UserError('the running gateway has no such action');
  await upstream.replay(since);
  return `what the journal holds from ${new Date(since).toISOString()} on will be sent again`;
}
