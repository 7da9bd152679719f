/* A device on the pseudo-terminal master that is its descriptor 3. Five times a second it prints a line if the port is
 * set to its rate, and else as many bytes of garbage, with no line end in them. */
#include <asm/termbits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  unsigned baud = (unsigned)atoi(argv[1]);
  srand(baud);
  for (struct termios2 port; ioctl(3, TCGETS2, &port) == 0; usleep(200000)) {
    char line[64];
    int length = snprintf(line, sizeof line, "baud=%u,temp=21.5\r\n", baud);
    if (port.c_lflag & ECHO) continue; /* Nobody has set the port up yet. */
    for (int i = 0; i < length && port.c_ospeed != baud; i++) line[i] = (char)(rand() | 0x10);
    if (write(3, line, (size_t)length) < 0) continue;
  }
  return 1;
}
