import { type ByteSink, copyBytes, decimalLength, NO_BYTES, sameBytes, writeDecimal } from '../base/bytes.ts';
import { Copier } from '../base/copier.ts';
import type { Limits } from '../base/limits.ts';
import { quote } from '../base/logger.ts';
import type { Topic } from '../base/topic.ts';
import { asText } from '../wire/json.ts';
import {
  BYTES,
  bytesField,
  delimited,
  FieldReader,
  MAX_VARINT_BYTES,
  smallField,
  tag,
  VARINT,
  varintBytes,
  writeVarint,
} from './protobuf-wire.ts';
import {
  type ChildMessage,
  COMMANDS,
  COMPONENT_TASK,
  GATEWAY,
  GATEWAY_TASK,
  HEARTBEAT_ID,
  HEARTBEAT_STREAM,
  type Id,
  INCOMPLETE,
  ProtocolError,
  type Serializer,
  type Setup,
  type Span,
} from './serializer.ts';

const PID = tag(1, VARINT);
// BoltMsgProto and ShellMsgProto
const META = tag(1, BYTES);
const CONTENTS = tag(2, BYTES);
// BoltMsgMeta
const TUPLE_ID = tag(1, BYTES);
const TUPLE_STREAM = tag(3, BYTES);
// ShellMsgMeta
const COMMAND = tag(1, BYTES);
const ID = tag(2, BYTES);
const ANCHOR = tag(3, BYTES);
const STREAM = tag(4, BYTES);
const TASK = tag(5, VARINT);
const NEED_TASK_IDS = tag(6, VARINT);
const TEXT = tag(7, BYTES);

const COMMAND_NAMES = COMMANDS.map((command) => Buffer.from(command));
const DEFAULT_STREAM = Buffer.from('default');
/** The fields of a tuple's meta that never change. Protobuf lets fields come in any order. */
const FROM_GATEWAY = Buffer.concat([bytesField(2, GATEWAY), smallField(4, GATEWAY_TASK)]);
const HEARTBEAT_FIELDS = [bytesField(1, HEARTBEAT_ID), bytesField(2, GATEWAY), bytesField(3, HEARTBEAT_STREAM)];
const HEARTBEAT = delimited(bytesField(1, ...HEARTBEAT_FIELDS, smallField(4, -1)));
const TASK_IDS = delimited(smallField(1, GATEWAY_TASK));
/** Room for all of a message but its contents. */
const MAX_META_BYTES = 256 * 1024;
const ZERO = 0x30;

function append(sink: ByteSink, bytes: Buffer): void {
  sink.reserve(bytes.length);
  sink.length = copyBytes(bytes, 0, bytes.length, sink.bytes, sink.length);
}

/**
 * The encoding of protoshell: each message of `messages.proto` after its length, a varint. A tuple and the answers to it
 * are written and read in place, with no string or object made for them.
 */
export class ProtobufSerializer implements Serializer {
  readonly labelsFrames = false;
  private hasPid = false;
  private readonly fields = new FieldReader(NO_BYTES);
  private readonly meta = new FieldReader(NO_BYTES);
  private readonly payloadCopier = new Copier();

  constructor(private readonly limits: Limits) {}

  writeSetup(sink: ByteSink, { name, conf, pidFolder }: Setup): void {
    const pair = (field: number, key: string, value: unknown): Buffer =>
      bytesField(field, bytesField(1, key), bytesField(2, asText(value)));
    const tasks = [pair(2, `${GATEWAY_TASK}`, GATEWAY), pair(2, `${COMPONENT_TASK}`, name)];
    const confs = Object.entries(conf).map(([key, value]) => pair(3, key, value));
    append(sink, delimited(bytesField(1, pidFolder), bytesField(2, smallField(1, COMPONENT_TASK), ...tasks), ...confs));
  }

  writeTuple(sink: ByteSink, id: number, { bytes: stream }: Topic, payload: Span): void {
    const size = payload.end - payload.start;
    const digits = decimalLength(id);
    const metaLength = 2 + digits + FROM_GATEWAY.length + 1 + varintBytes(stream.length) + stream.length;
    const length = 1 + varintBytes(metaLength) + metaLength + 1 + varintBytes(size) + size;
    sink.reserve(MAX_VARINT_BYTES + length);
    const { bytes } = sink;
    let at = writeVarint(length, bytes, sink.length);
    bytes[at] = META;
    at = writeVarint(metaLength, bytes, at + 1);
    bytes[at] = TUPLE_ID;
    bytes[at + 1] = digits;
    at = copyBytes(FROM_GATEWAY, 0, FROM_GATEWAY.length, bytes, writeDecimal(id, bytes, at + 2));
    bytes[at] = TUPLE_STREAM;
    at = copyBytes(stream, 0, stream.length, bytes, writeVarint(stream.length, bytes, at + 1));
    bytes[at] = CONTENTS;
    at = writeVarint(size, bytes, at + 1);
    sink.length = this.payloadCopier.copy(payload.bytes, payload.start, payload.end, bytes, at);
  }

  writeHeartbeat(sink: ByteSink): void {
    append(sink, HEARTBEAT);
  }

  writeTaskIds(sink: ByteSink): void {
    append(sink, TASK_IDS);
  }

  writeSpoutCommand(sink: ByteSink, command: string, id: Id = ''): void {
    const text = typeof id === 'object' ? id.json : String(id);
    append(sink, delimited(bytesField(1, command), bytesField(2, Buffer.from(text, 'latin1'))));
  }

  read(bytes: Buffer, start: number, into: ChildMessage): number {
    try {
      return this.readFrame(bytes, start, into);
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      const shown = quote(bytes.toString('latin1', start, start + 41), 40);
      throw new ProtocolError(`wrote ${shown}, which ${error.message}`);
    }
  }

  private readFrame(bytes: Buffer, start: number, into: ChildMessage): number {
    const { fields } = this;
    let last = start;
    while (last < bytes.length && bytes[last] >= 0x80 && last - start < MAX_VARINT_BYTES) last++;
    if (last === bytes.length) return INCOMPLETE;
    fields.bytes = this.meta.bytes = bytes;
    fields.at = start;
    fields.end = bytes.length;
    const length = fields.varint();
    if (length > this.limits.packet_size + MAX_META_BYTES) {
      throw new ProtocolError(`gives a length of ${length} bytes, far more than limits.packet_size`);
    }
    // Stray text reads as the length of a frame that never completes. The byte after the length shows that at once.
    const first = length === 0 ? 0 : fields.at < bytes.length ? bytes[fields.at] : undefined;
    if (first !== undefined && (this.hasPid ? first !== META && first !== CONTENTS : first !== PID)) {
      throw new ProtocolError(`is not a length and a ${this.hasPid ? 'ShellMsgProto' : 'Pid'}`);
    }
    fields.end = fields.at + length;
    if (fields.end > bytes.length) return INCOMPLETE;

    if (this.hasPid) this.readShellMessage(into);
    else into.command = 'pid';
    this.hasPid = true;
    return fields.end;
  }

  private readShellMessage(into: ChildMessage): void {
    const { fields, meta } = this;
    let several: Buffer[] | undefined;
    into.bytes = NO_BYTES;
    into.start = into.end = meta.at = meta.end = 0;
    for (let found = fields.next(); found !== 0; found = fields.next()) {
      if (found === META) {
        meta.at = fields.value;
        meta.end = fields.at;
      } else if (found === CONTENTS && into.bytes === NO_BYTES) {
        into.bytes = fields.bytes;
        into.start = fields.value;
        into.end = fields.at;
      } else if (found === CONTENTS) {
        several ??= [delimited(into.bytes.subarray(into.start, into.end))];
        several.push(delimited(fields.bytes.subarray(fields.value, fields.at)));
      }
    }
    if (several !== undefined) {
      into.bytes = Buffer.concat(several);
      into.start = 0;
      into.end = into.bytes.length;
    }
    readMeta(meta, into);
  }
}

function readMeta(meta: FieldReader, into: ChildMessage): void {
  const { bytes } = meta;
  let command = -1;
  let isDirect = false;
  into.id = undefined;
  into.anchorCount = 0;
  into.stream = into.text = '';
  into.needsTaskIds = false;
  for (let found = meta.next(); found !== 0; found = meta.next()) {
    const { value, at } = meta;
    if (found === COMMAND) command = commandAt(bytes, value, at);
    else if (found === ID) into.id = idAt(bytes, value, at);
    else if (found === ANCHOR) into.anchors[into.anchorCount++] = idAt(bytes, value, at);
    else if (found === STREAM && !sameBytes(DEFAULT_STREAM, bytes, value, at)) into.stream = textAt(bytes, value, at);
    else if (found === TASK) isDirect = value !== 0;
    else if (found === NEED_TASK_IDS) into.needsTaskIds = value !== 0;
    else if (found === TEXT) into.text = textAt(bytes, value, at);
  }
  if (command < 0) throw new ProtocolError('has no known command');
  into.command = COMMANDS[command];
  into.needsTaskIds &&= !isDirect;
}

function commandAt(bytes: Buffer, start: number, end: number): number {
  for (let i = 0; i < COMMAND_NAMES.length; i++) if (sameBytes(COMMAND_NAMES[i], bytes, start, end)) return i;
  return -1;
}

function textAt(bytes: Buffer, start: number, end: number): string {
  return start === end ? '' : bytes.toString('utf8', start, end);
}

/** A number if writing that gives the same bytes, as it does for every tuple's id. Latin-1 keeps any others. */
function idAt(bytes: Buffer, start: number, end: number): Id | undefined {
  if (start === end) return undefined;
  let value = 0;
  let at = start;
  for (; at < end && bytes[at] >= ZERO && bytes[at] <= ZERO + 9; at++) value = value * 10 + (bytes[at] - ZERO);
  const isExact = at === end && end - start <= 15 && (bytes[start] !== ZERO || end - start === 1);
  return isExact ? value : bytes.toString('latin1', start, end);
}
