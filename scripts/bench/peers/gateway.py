"""The usual hand-made gateway: gateway.py BROKER_PORT PORT... publishes each line of each serial port."""
import sys
import threading

import paho.mqtt.client as mqtt
import serial


def carry(client, topic, path):
    port = serial.Serial(path, 115200)
    rest = b""
    while True:
        # readline() takes one byte a call; this takes all that waits.
        *lines, rest = (rest + port.read(port.in_waiting or 1)).split(b"\n")
        for line in lines:
            client.publish(topic, line, qos=1)


client = mqtt.Client()
client.max_inflight_messages_set(0)
client.connect("127.0.0.1", int(sys.argv[1]))
for index, path in enumerate(sys.argv[2:]):
    threading.Thread(target=carry, args=(client, f"dev/s{index}/up", path), daemon=True).start()
client.loop_forever()
