/* A libmodbus server, unit 7, on the port given. It prints each request's function code. */
#include <modbus/modbus.h>
#include <stdio.h>

int main(int argc, char **argv) {
  modbus_t *bus = argc == 2 ? modbus_new_rtu(argv[1], 9600, 'N', 8, 1) : NULL;
  modbus_mapping_t *map = modbus_mapping_new(16, 16, 16, 16);
  if (!bus || !map || modbus_set_slave(bus, 7) || modbus_connect(bus)) return 1;
  map->tab_input_bits[9] = 1;
  map->tab_input_registers[0] = 0x4366; /* 230.1 */
  map->tab_input_registers[1] = 0x199a;
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (uint8_t request[MODBUS_RTU_MAX_ADU_LENGTH];;) {
    int length = modbus_receive(bus, request);
    if (length <= 0) continue;
    modbus_reply(bus, request, length, map);
    printf("function %d: %04x %04x %04x\n", request[1], map->tab_registers[0], map->tab_registers[1], map->tab_registers[2]);
  }
}
