"""A spout that reads the CPU's temperature every `seconds`. It speaks JSON, and needs nothing but Python."""

import json
import os
import sys
import time
from pathlib import Path


def receive():
    lines = []
    for line in sys.stdin:
        if line == "end\n":
            return json.loads("".join(lines))
        lines.append(line)
    sys.exit()


def send(**message):
    print(json.dumps(message), "end", sep="\n", flush=True)


def main():
    setup = receive()
    Path(setup["pidDir"], str(os.getpid())).touch()
    send(pid=os.getpid())
    sensor = Path(setup["conf"].get("sensor", "/sys/class/thermal/thermal_zone0/temp"))
    seconds = setup["conf"].get("seconds", 10)

    # It never sleeps: a spout with nothing to say ends its turn, and the gateway asks again shortly.
    due = time.monotonic()
    while True:
        if receive()["command"] == "next" and time.monotonic() >= due:
            due = time.monotonic() + seconds
            try:
                reading = {"ts": round(time.time() * 1000), "data": {"temp": int(sensor.read_text()) / 1000}}
                send(command="emit", tuple=[reading], need_task_ids=False)
            except (OSError, ValueError) as error:
                send(command="error", msg=f"cannot read {sensor}: {error}")
        send(command="sync")


main()
