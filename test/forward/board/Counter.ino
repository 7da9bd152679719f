// Publishes {"n":0} to {"n":1999} as fast as they are confirmed. Each command flips pin 13, so a repeat would show.
#include <Ferrule.h>

Ferrule<> gateway;
int next = 0;

void flip(const FerruleCommand &) { digitalWrite(13, !digitalRead(13)); }

void setup() {
  pinMode(13, OUTPUT);
  Serial.begin(115200);
  gateway.begin(Serial, "counter", 1);
  gateway.onCommand(flip);
}

void loop() {
  char json[16];
  snprintf(json, sizeof json, "{\"n\":%d}", next);
  if (next < 2000 && gateway.publish("", json)) next++;
  gateway.poll();
}
