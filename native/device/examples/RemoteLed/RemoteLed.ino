// ON or OFF on dev/<name>/down/led switches the built-in LED. Its state is retained on dev/<name>/up/led.
#include <EEPROM.h>
#include <Ferrule.h>

Ferrule<> gateway;

void setLed(bool isOn) {
  digitalWrite(LED_BUILTIN, isOn);
  gateway.publish("led", isOn ? "true" : "false", FERRULE_RETAIN);
}

void onCommand(const FerruleCommand &command) {
  if (strcmp(command.from, "led") == 0) setLed(strcmp((const char *)command.body, "ON") == 0);
}

void setup() {
  uint32_t boots;  // The run id must differ at each boot.
  EEPROM.get(0, boots);
  EEPROM.put(0, ++boots);

  pinMode(LED_BUILTIN, OUTPUT);
  Serial.begin(115200);
  gateway.begin(Serial, "lamp", boots);
  gateway.onCommand(onCommand);
  setLed(false);
}

void loop() { gateway.poll(); }
