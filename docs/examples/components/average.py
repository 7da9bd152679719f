"""A bolt that turns every `window` readings of a device into one: the mean of each of their numbers.

It needs Google's protobuf library, and the module that `protoc --python_out=. messages.proto` makes.
"""

import json
import math
import os
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import messages_pb2 as pb


def receive(kind):
    length = shift = 0
    while True:
        byte = sys.stdin.buffer.read(1)
        if not byte:
            sys.exit()
        length |= (byte[0] & 0x7F) << shift
        shift += 7
        if byte[0] < 0x80:
            return kind.FromString(sys.stdin.buffer.read(length))


def send(message):
    body = message.SerializeToString()
    length, prefix = len(body), bytearray()
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    sys.stdout.buffer.write(prefix + body)
    sys.stdout.buffer.flush()


def command(name, *contents, **meta):
    send(pb.ShellMsgProto(ShellMsgMeta=pb.ShellMsgMeta(Command=name, **meta), Contents=contents))


def numbers_in(payload):
    """The numbers in a reading's `data`, by name."""
    try:
        data = json.loads(payload, parse_int=float)["data"]
    except (ValueError, KeyError, TypeError):
        return {}
    fields = data if isinstance(data, dict) else {"value": data}
    return {name: value for name, value in fields.items() if isinstance(value, float) and math.isfinite(value)}


def means(readings):
    columns = defaultdict(list)
    for reading in readings:
        for name, value in reading.items():
            columns[name].append(value)
    return {name: round(fmean(values), 6) for name, values in columns.items()}


def main():
    context = receive(pb.Context)
    Path(context.PidDir, str(os.getpid())).touch()
    send(pb.Pid(Pid=os.getpid()))
    size = int({conf.Key: conf.Value for conf in context.Confs}.get("window", 10))

    # A reading is acknowledged only with its window, so a crash loses none. Ids are keys, since one may come again.
    windows = defaultdict(dict)
    while True:
        message = receive(pb.BoltMsgProto)
        meta = message.BoltMsgMeta
        if meta.Task == -1:
            command("sync")
            continue
        numbers = numbers_in(message.Contents[0])
        if not numbers:
            command("ack", Id=meta.Id)
            continue
        device = meta.Stream.split("/")[1]
        windows[device][meta.Id] = numbers
        if len(windows[device]) == size:
            window = windows.pop(device)
            command("emit", json.dumps(means(window.values())).encode(), Stream=device, Anchors=list(window))
            for tuple_id in window:
                command("ack", Id=tuple_id)


main()
