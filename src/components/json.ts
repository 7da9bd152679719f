import { isUtf8 } from 'node:buffer';
import type { ByteSink } from '../base/bytes.ts';
import type { Limits } from '../base/limits.ts';
import { quote } from '../base/logger.ts';
import type { Topic } from '../base/topic.ts';
import { asText } from '../wire/json.ts';
import {
  type ChildMessage,
  COMMANDS,
  COMPONENT_TASK,
  ProtocolError,
  GATEWAY,
  GATEWAY_TASK,
  HEARTBEAT_ID,
  HEARTBEAT_STREAM,
  type Id,
  INCOMPLETE,
  type Serializer,
  type Setup,
  type Span,
} from './serializer.ts';

const END = '\nend\n';
const END_BYTES = Buffer.from(END);
const OPENING_BRACE = 0x7b;
const SPACE = 0x20;

function writeFrame(sink: ByteSink, json: string): void {
  sink.reserve(json.length < 4096 ? 3 * json.length + END.length : Buffer.byteLength(json) + END.length);
  sink.length += sink.bytes.write(json + END, sink.length);
}

/** Storm's own encoding: each message is JSON, followed by the line `end`. */
export class JsonSerializer implements Serializer {
  readonly labelsFrames = true;
  private hasPid = false;
  /** How much of an incomplete frame is known to hold no ending. */
  private searchedBytes = 0;
  /** The last tuple's topic, and the text between its id and its field. */
  private topic: Topic | undefined;
  private middle = '';

  constructor(private readonly limits: Limits) {}

  writeSetup(sink: ByteSink, { name, conf, pidFolder }: Setup): void {
    const tasks = { [GATEWAY_TASK]: GATEWAY, [COMPONENT_TASK]: name };
    const context = { taskid: COMPONENT_TASK, 'task->component': tasks, componentid: name };
    writeFrame(sink, JSON.stringify({ conf, pidDir: pidFolder, context }));
  }

  writeTuple(sink: ByteSink, id: number, topic: Topic, { bytes, start, end }: Span): void {
    const payload = bytes.subarray(start, end);
    if (topic !== this.topic) {
      this.topic = topic;
      this.middle = `","comp":"${GATEWAY}","stream":${JSON.stringify(topic.name)},"task":${GATEWAY_TASK},"tuple":[`;
    }
    const rest = isUtf8(payload)
      ? `${JSON.stringify(payload.toString())}]}`
      : `"${payload.toString('base64')}"],"encoding":"base64"}`;
    writeFrame(sink, `{"id":"${id}${this.middle}${rest}`);
  }

  writeHeartbeat(sink: ByteSink): void {
    const heartbeat = { id: HEARTBEAT_ID, comp: GATEWAY, stream: HEARTBEAT_STREAM, task: -1, tuple: [] };
    writeFrame(sink, JSON.stringify(heartbeat));
  }

  writeTaskIds(sink: ByteSink): void {
    writeFrame(sink, `[${GATEWAY_TASK}]`);
  }

  writeSpoutCommand(sink: ByteSink, command: string, id?: Id): void {
    const rest = id === undefined ? '' : `,"id":${typeof id === 'object' ? id.json : JSON.stringify(id)}`;
    writeFrame(sink, `{"command":"${command}"${rest}}`);
  }

  read(bytes: Buffer, start: number, into: ChildMessage): number {
    let first = start;
    while (first < bytes.length && bytes[first] <= SPACE) first++;
    if (first < bytes.length && bytes[first] !== OPENING_BRACE) {
      const shown = quote(bytes.toString('utf8', first, first + 100));
      throw new ProtocolError(`wrote ${shown} where a JSON object should start`);
    }
    const end = bytes.indexOf(END_BYTES, Math.max(first, start + this.searchedBytes));
    // Escaping can make a payload six times as long.
    if ((end < 0 ? bytes.length : end) - start > 6 * this.limits.packet_size + 65536) {
      throw new ProtocolError('wrote far more than limits.packet_size with no line "end"');
    }
    this.searchedBytes = end < 0 ? Math.max(0, bytes.length - start - END.length) : 0;
    if (end < 0) return INCOMPLETE;

    const text = bytes.toString('utf8', first, end);
    try {
      this.interpret(JSON.parse(text) as Record<string, unknown>, text, into);
    } catch (error) {
      // Besides bad syntax, there is nesting too deep to be written out again.
      const problem = error instanceof ProtocolError ? error.message : 'is not usable JSON';
      throw new ProtocolError(`wrote ${quote(text)}, which ${problem}`);
    }
    return end + END.length;
  }

  private interpret(fields: Record<string, unknown>, text: string, into: ChildMessage): void {
    if (!this.hasPid) {
      if (fields.pid === undefined) throw new ProtocolError('is not its pid');
      this.hasPid = true;
      into.command = 'pid';
      return;
    }
    const command = COMMANDS.find((known) => known === fields.command);
    if (command === undefined) throw new ProtocolError('has no known command');
    into.command = command;
    into.id = idOf(fields.id, text);
    if (command === 'emit') interpretEmit(fields, into);
    else if (command === 'log' || command === 'error') {
      into.text = asText(fields.msg ?? '');
      into.level = typeof fields.level === 'number' ? fields.level : 0;
    }
  }
}

function idOf(id: unknown, text: string): Id | undefined {
  if (id === undefined || id === null || id === '') return undefined;
  if (typeof id === 'string' || Number.isSafeInteger(id)) return id as Id;
  // Parsing has rounded a 64-bit number, and a spout must get back the one that it sent.
  const exact = [...text.matchAll(/"id"\s*:\s*(-?\d+)/g)].find(([, digits]) => Number(digits) === id);
  return { json: exact?.[1] ?? JSON.stringify(id) };
}

function interpretEmit(fields: Record<string, unknown>, into: ChildMessage): void {
  const { tuple, anchors, stream, task, need_task_ids, encoding } = fields;
  if (!Array.isArray(tuple)) throw new ProtocolError('is an emit whose tuple is not an array');
  const payload = tuple.length > 1 ? JSON.stringify(tuple) : asText(tuple[0]);
  into.bytes = Buffer.from(payload, tuple.length === 1 && encoding === 'base64' ? 'base64' : 'utf8');
  into.start = 0;
  into.end = into.bytes.length;
  into.anchorCount = 0;
  if (Array.isArray(anchors)) for (const anchor of anchors) into.anchors[into.anchorCount++] = idOf(anchor, '');
  into.stream = stream === 'default' ? '' : asText(stream ?? '');
  into.needsTaskIds = need_task_ids !== false && (task === undefined || task === null);
}
