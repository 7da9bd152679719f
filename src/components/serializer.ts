/** Storm's multilang protocol, apart from how it is written down. */
import { type ByteSink, NO_BYTES } from '../base/bytes.ts';
import type { Topic } from '../base/topic.ts';

/** To a component, the topology has two tasks: the gateway and itself. */
export const GATEWAY = 'ferrule';
export const GATEWAY_TASK = 1;
export const COMPONENT_TASK = 2;

export const HEARTBEAT_STREAM = '__heartbeat';
export const HEARTBEAT_ID = '-1';

export const COMMANDS = ['emit', 'ack', 'fail', 'sync', 'log', 'error', 'metrics'] as const;

/** An id as its serializer read it, and will write it back. `json` is the text of one that is no string or safe number. */
export type Id = number | string | { readonly json: string };

/** The bytes `bytes[start..end)`. */
export interface Span {
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

export interface Setup {
  name: string;
  conf: Readonly<Record<string, unknown>>;
  pidFolder: string;
}

/** One message from a child. A serializer fills the same object again for each, and its bytes are a view of the input. */
export class ChildMessage {
  command: (typeof COMMANDS)[number] | 'pid' = 'pid';
  id: Id | undefined;
  /** Only the first `anchorCount` belong to this message. */
  anchors: (Id | undefined)[] = [];
  anchorCount = 0;
  /** Empty for the default. */
  stream = '';
  needsTaskIds = false;
  /** An emit's payload is `bytes[start..end)`. */
  bytes: Buffer = NO_BYTES;
  start = 0;
  end = 0;
  /** A log line, and its level: 3 is a warning, and 4 an error. */
  text = '';
  level = 0;
}

/** A child's output breaks the protocol. The message is worded to follow "it". */
export class ProtocolError extends Error {}

export const INCOMPLETE = -1;

/** Serves one run of one child. */
export interface Serializer {
  /** Whether a child can tell task ids from a tuple. If not, it takes the next frame for them, whatever that is. */
  readonly labelsFrames: boolean;

  writeSetup(sink: ByteSink, setup: Setup): void;
  writeTuple(sink: ByteSink, id: number, topic: Topic, payload: Span): void;
  writeHeartbeat(sink: ByteSink): void;
  writeTaskIds(sink: ByteSink): void;
  writeSpoutCommand(sink: ByteSink, command: 'next' | 'ack' | 'fail', id?: Id): void;

  /**
   * Reads the frame at `start`, which for a child's first is its pid, and returns the index after it. After `INCOMPLETE`
   * it is given the same bytes again, with more. Throws `ProtocolError`, as early as it can tell.
   */
  read(bytes: Buffer, start: number, into: ChildMessage): number;
}
