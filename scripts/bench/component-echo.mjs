// A bolt that emits each payload again and acknowledges it, in either serializer, as cheaply as each allows. After COUNT
// tuples it says on stderr how many it did a second. The first third are left out: V8 is still compiling both ends then.
//
//   node component-echo.mjs protobuf|json COUNT
import { fileURLToPath } from 'node:url';

const END = '\nend\n';
const viewOf = ({ buffer, byteOffset, length }) => new DataView(buffer, byteOffset, length);

/** Each takes the bytes that have come, and returns how many it used, the answers, and how many tuples there were. */
export const ECHOES = {
  json(bytes) {
    const used = bytes.lastIndexOf(END) + END.length;
    if (used < END.length) return [0, '', 0];
    let answers = '';
    let count = 0;
    for (const text of bytes.toString('utf8', 0, used - END.length).split(END)) {
      const { pidDir, id, task, tuple } = JSON.parse(text);
      if (pidDir !== undefined) answers += `{"pid":${process.pid}}${END}`;
      else if (task === -1) answers += `{"command":"sync"}${END}`;
      else {
        answers += `{"command":"emit","anchors":["${id}"],"need_task_ids":false,"tuple":${JSON.stringify(tuple)}}${END}`;
        answers += `{"command":"ack","id":"${id}"}${END}`;
        count++;
      }
    }
    return [used, answers, count];
  },

  protobuf(bytes, isFirst) {
    const out = Buffer.allocUnsafe(2 * bytes.length + 64);
    let [at, used, length, count] = [0, 0, 0, 0];
    const read = () => {
      let value = 0;
      for (let shift = 0; ; shift += 7) {
        if (at >= bytes.length) return Infinity;
        value |= (bytes[at] & 0x7f) << shift;
        if (bytes[at++] < 0x80) return value;
      }
    };
    const write = (value) => {
      for (; value >= 0x80; value >>= 7) out[length++] = value | 0x80;
      out[length++] = value;
    };
    const [input, output] = [viewOf(bytes), viewOf(out)];
    const put = (source, start, end) => {
      let to = length;
      length += end - start;
      if (end - start > 256) return void bytes.copy(out, to, start, end);
      for (; start + 4 <= end; start += 4, to += 4) output.setInt32(to, source.getInt32(start, true), true);
      while (start < end) output.setUint8(to++, source.getUint8(start++));
    };
    /** A ShellMsgProto, short of its contents. `head` is its command, and the tag of the id. */
    const writeCommand = (head, idStart, idEnd, contentsBytes) => {
      write(2 + head.byteLength + idEnd - idStart + contentsBytes);
      write(0x0a);
      write(head.byteLength + idEnd - idStart);
      put(head, 0, head.byteLength);
      put(input, idStart, idEnd);
    };
    for (let size = read(); at + size <= bytes.length; size = read()) {
      used = at + size;
      // The meta comes first, and starts with the id. All that follows it is contents.
      at++;
      const metaEnd = read() + at;
      const idStart = at + 1;
      const idEnd = at + 2 + bytes[at + 1];
      if (isFirst) put(PID, 0, PID.byteLength);
      else if (metaEnd === used) writeCommand(SYNC, 0, 0, 0);
      else {
        writeCommand(EMIT, idStart, idEnd, used - metaEnd);
        put(input, metaEnd, used);
        writeCommand(ACK, idStart, idEnd, 0);
        count++;
      }
      at = used;
    }
    return [used, out.subarray(0, length), count];
  },
};

const [EMIT, ACK, SYNC] = ['\n\x04emit\x1a', '\n\x03ack\x12', '\n\x04sync'].map((head) => viewOf(Buffer.from(head)));
/** The gateway does not go by the number. */
const PID = viewOf(Buffer.of(2, 8, 1));

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [serializer, total] = process.argv.slice(2);
  let [rest, isFirst, seen, warm] = [Buffer.alloc(0), true, 0, undefined];
  process.stdin.on('data', (chunk) => {
    const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    const [used, answers, count] = ECHOES[serializer](bytes, isFirst);
    rest = bytes.subarray(used);
    isFirst &&= used === 0;
    process.stdout.write(answers);
    if (count === 0) return;
    seen += count;
    if (seen >= total / 3) warm ??= { seen, ms: performance.now() };
    if (seen === Number(total)) console.error(`rate ${(1000 * (seen - warm.seen)) / (performance.now() - warm.ms)} /s`);
  });
}
