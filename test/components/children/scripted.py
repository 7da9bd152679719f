"""A component on code that protoc generated, or on JSON. As a bolt it echoes each payload, unless that is an order."""

import json
import os
import subprocess
import sys
import threading
import time

IS_JSON = sys.argv[1] == "json"
out, source = sys.stdout.buffer, sys.stdin.buffer
if not IS_JSON:
    import messages_pb2 as pb
    from google.protobuf.internal.decoder import _DecodeVarint
    from google.protobuf.internal.encoder import _VarintBytes


def receive(kind):
    data = b""
    while not (data.endswith(b"\nend\n") if IS_JSON else data and data[-1] < 0x80):
        data += (source.readline() if IS_JSON else source.read(1)) or os._exit(0)
    return json.loads(data[:-5]) if IS_JSON else getattr(pb, kind).FromString(source.read(_DecodeVarint(data, 0)[0]))


def write(data):
    out.write(data)
    out.flush()


def send(message):
    if IS_JSON:
        write(json.dumps(message).encode() + b"\nend\n")
    else:
        write(_VarintBytes(message.ByteSize()) + message.SerializeToString())


def command(name, *fields, id=None, anchors=(), stream=None, msg=None, ask=False):
    if IS_JSON:
        fields = [field.decode() for field in fields]
        send(dict(command=name, tuple=fields, id=id, anchors=anchors, stream=stream, msg=msg, need_task_ids=ask))
    else:
        meta = pb.ShellMsgMeta(Command=name, Id=id, Anchors=anchors, Stream=stream, Msg=msg, NeedTaskIds=ask)
        send(pb.ShellMsgProto(ShellMsgMeta=meta, Contents=fields))


def is_first_time(name):
    is_first = not os.path.exists(name)
    open(name, "w").close()
    return is_first


def next_tuple():
    while True:
        message = receive("BoltMsgProto")
        if IS_JSON and message["task"] != -1:
            return message["id"], message["tuple"][0].encode()
        if not IS_JSON and (message.BoltMsgMeta.Task, message.BoltMsgMeta.Stream) != (-1, "__heartbeat"):
            return message.BoltMsgMeta.Id, message.Contents[0]
        command("sync")


def bolt():
    while True:
        id, payload = next_tuple()
        order, _, argument = payload.partition(b" ")
        if order == b"once":
            order, _, argument = argument.partition(b" ") if is_first_time(id) else (b"", b"", b"")
        if order == b"fail":
            command("fail", id=id)
            continue
        if order == b"hold":
            command("log", msg=f"holding {id}")
            continue
        if order == b"crash":
            raise ValueError("cannot take " + payload.decode())
        if order == b"crash-later":
            threading.Timer(0.2, os._exit, [7]).start()
            continue
        if order == b"hang":
            command("log", msg=f"hanging with {subprocess.Popen(['sleep', '600']).pid}")
            time.sleep(600)
        if order == b"write":
            write(bytes.fromhex(argument.decode()))
            time.sleep(600)
        if order == b"slow":
            command("log", msg="being slow")
            time.sleep(float(argument))
        if order == b"look":
            payload = json.dumps(dict(env=dict(os.environ), conf=conf, cwd=os.getcwd())).encode()
        fields = argument.split() if order == b"fields" else [payload]
        stream = argument.decode() if order == b"stream" else None
        command("emit", *fields, anchors=[id], stream=stream, ask="ask" in conf)
        if "ask" in conf:
            assert list(receive("TaskIds").TaskIds) == [1]
        command("ack", id=id)


def spout():
    waiting = json.loads(conf["emits"])
    while True:
        message = receive("SpoutMsg")
        name, id = (message["command"], message.get("id")) if IS_JSON else (message.Command, message.Id)
        if name != "next":
            command("log", msg=f"{name} {json.dumps(id)}")
        elif waiting:
            id, stream = waiting.pop(0)
            command("emit", b"x", id=id, stream=stream)
        command("sync")


setup = receive("Context")
conf = setup["conf"] if IS_JSON else {each.Key: each.Value for each in setup.Confs}
send(dict(pid=os.getpid()) if IS_JSON else pb.Pid(Pid=os.getpid()))
spout() if "emits" in conf else bolt()
