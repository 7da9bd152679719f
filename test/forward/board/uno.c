/* An Arduino Uno in simavr, no faster than a real one. Its UART is stdin and stdout; pin 13 is reported on stderr. */
#include <fcntl.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { CYCLES_PER_MS = 16000 };

static int is_input_full;

static void on_output(avr_irq_t *irq, uint32_t byte, void *line) { fputc((int)byte, line); }

static void on_flow(avr_irq_t *irq, uint32_t value, void *is_full) {
  if (value) is_input_full = is_full != NULL;
}

static void on_pin(avr_irq_t *irq, uint32_t level, void *unused) { fprintf(stderr, "pin 13: %u\n", level & 1); }

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
  /* simavr talks on stdout, so the line gets a descriptor of its own. */
  FILE *line = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);

  elf_firmware_t firmware = {0};
  avr_t *avr = avr_make_mcu_by_name("atmega328p");
  if (argc != 2 || elf_read_firmware(argv[1], &firmware) != 0) return 2;
  avr_init(avr);
  firmware.frequency = CYCLES_PER_MS * 1000;
  avr_load_firmware(avr, &firmware);

  uint32_t no_console = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_console);
  avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, on_output, line);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XON, on_flow, NULL);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XOFF, on_flow, &is_input_full);
  avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('B'), 5), on_pin, NULL);

  for (double started_ms = now_ms();;) {
    for (avr_cycle_count_t end = avr->cycle + CYCLES_PER_MS; avr->cycle < end;) {
      int state = avr_run(avr);
      if (state == cpu_Done || state == cpu_Crashed) return 1;
    }
    fflush(line);
    for (uint8_t byte; !is_input_full && read(STDIN_FILENO, &byte, 1) == 1;) avr_raise_irq(uart + UART_IRQ_INPUT, byte);
    if (avr->cycle / CYCLES_PER_MS > now_ms() - started_ms) usleep(1000);
  }
}
