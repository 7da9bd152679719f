/*
 * serialload: both ends of a gateway's main job. It plays the sensors (pseudo-terminals) and the
 * cloud (an MQTT 3.1.1 / 5 sink on 127.0.0.1), starts the gateway between them, and measures it.
 *
 *   cc -O2 -o serialload serialload.c
 *   serialload -p SINK_PORT -d DIR [-n ports] [-r lines per second per port] [-t seconds]
 *              [-u warm-up seconds] [-c bytes per write] -- COMMAND...
 *
 * The ports appear as DIR/tty0, DIR/tty1, ... Each prints lines like
 *   {"dev":0,"n":17,"temp":21.5,"rh":40.2,"ok":true}
 * and the sink looks for "dev" and "n" in each PUBLISH, so any topic and any JSON envelope will do.
 * -r 0 sends as fast as the gateway delivers (at most 1,000 lines outstanding per port).
 * -c 8 hands each line over in 8-byte pieces, the way a real UART or USB adapter does.
 * CPU and memory are summed over every process that COMMAND starts. It stops by itself, ends those
 * processes and prints one JSON line; exit 1 on any loss, repeat or disorder.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PORTS = 128, WINDOW = 1000, STAMPS = 1 << 16, BUFFER = 1 << 20, SAMPLES = 1 << 20 };
static const uint64_t SECOND = 1000000000;

struct sensor { int fd, probed, pending; long sent, next; char out[4096]; uint64_t sent_ns[STAMPS]; };
struct usage { uint64_t cpu_ns; long pss_kb, rss_kb; };

static struct sensor sensors[PORTS];
static int ports = 1, chunk = 4096, rate, listener, cloud = -1, version, in_length, out_length;
static uint8_t in[BUFFER], out[BUFFER];
static uint64_t delivered, disordered, wire_bytes, latency[SAMPLES];
static pid_t gateway;

static void stop_gateway(void) {
  if (!gateway) return;
  kill(-gateway, SIGKILL);
  waitpid(gateway, NULL, 0);
}

static void die(const char *why) { fprintf(stderr, "serialload: %s\n", why); stop_gateway(); exit(2); }

static uint64_t read_clock(clockid_t clock) {
  struct timespec t;
  return clock_gettime(clock, &t) ? 0 : t.tv_sec * SECOND + t.tv_nsec;
}

static uint64_t now_ns(void) { return read_clock(CLOCK_MONOTONIC); }

static struct usage gateway_usage(void) {
  struct usage sum = {0};
  DIR *proc = opendir("/proc");
  for (struct dirent *entry; (entry = readdir(proc));) {
    pid_t pid = atoi(entry->d_name);
    char text[256];
    clockid_t clock;
    long kb;
    if (pid <= 0 || getsid(pid) != gateway || clock_getcpuclockid(pid, &clock)) continue;
    sum.cpu_ns += read_clock(clock);
    sprintf(text, "/proc/%d/smaps_rollup", pid);
    FILE *maps = fopen(text, "r");
    while (maps && fgets(text, sizeof text, maps)) {
      if (sscanf(text, "Pss: %ld", &kb) == 1) sum.pss_kb += kb;
      if (sscanf(text, "Rss: %ld", &kb) == 1) sum.rss_kb += kb;
    }
    if (maps) fclose(maps);
  }
  closedir(proc);
  return sum;
}

static void reply(const uint8_t *bytes, int length) { memcpy(out + out_length, bytes, length); out_length += length; }

static void on_reading(const uint8_t *body, int length, uint64_t now) {
  const char *dev = memmem(body, length, "\"dev\":", 6), *n = memmem(body, length, "\"n\":", 4);
  if (!dev || !n || atoi(dev + 6) < 0 || atoi(dev + 6) >= ports) return;
  struct sensor *s = &sensors[atoi(dev + 6)];
  long number = atol(n + 4);
  if (number < 0) { s->probed = 1; return; }
  if (number != s->next) disordered++;
  s->next = number + 1;
  latency[delivered++ % SAMPLES] = now - s->sent_ns[number % STAMPS];
}

static void on_subscribe(const uint8_t *body, int length) {
  uint8_t ack[128] = {0x90, 2 + (version == 5), body[0], body[1]};
  for (int at = version == 5 ? 3 + body[2] : 2; at < length && ack[1] < 126; at += 3 + (body[at] << 8 | body[at + 1]))
    ack[2 + ack[1]++] = 1;
  reply(ack, 2 + ack[1]);
}

static void on_packet(int first, const uint8_t *body, int length, uint64_t now) {
  const uint8_t *id = body + 2 + (body[0] << 8 | body[1]);
  switch (first >> 4) {
  case 1:
    version = *id & 127;
    reply((uint8_t[]){0x20, version == 5 ? 3 : 2, 0, 0, 0}, version == 5 ? 5 : 4);
    break;
  case 3:
    if (first & 6) reply((uint8_t[]){first & 4 ? 0x50 : 0x40, 2, id[0], id[1]}, 4);
    on_reading(body, length, now);
    break;
  case 6: reply((uint8_t[]){0x70, 2, body[0], body[1]}, 4); break;
  case 8: on_subscribe(body, length); break;
  case 10: reply((uint8_t[]){0xb0, version == 5 ? 4 : 2, body[0], body[1], 0, 0}, version == 5 ? 6 : 4); break;
  case 12: reply((uint8_t[]){0xd0, 0}, 2); break;
  }
}

static void serve_cloud(uint64_t wait_ns) {
  struct pollfd watched = {cloud < 0 ? listener : cloud, POLLIN, 0};
  if (ppoll(&watched, 1, &(struct timespec){0, wait_ns}, NULL) < 1) return;
  if (cloud < 0) {
    cloud = accept(listener, NULL, NULL);
    setsockopt(cloud, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    in_length = 0;
    return;
  }
  int n = read(cloud, in + in_length, BUFFER / 2 - in_length), at = 0;
  if (n <= 0) { close(cloud); cloud = -1; return; }
  uint64_t now = now_ns();
  wire_bytes += n;
  in_length += n;
  for (;;) {
    int length = 0, shift = 0, body = at + 1, more = 128;
    for (; more && body < in_length; shift += 7) {
      length |= (in[body] & 127) << shift;
      more = in[body++] & 128;
    }
    if (more || body + length > in_length) break;
    on_packet(in[at], in + body, length, now);
    at = body + length;
  }
  memmove(in, in + at, in_length -= at);
  if (out_length) send(cloud, out, out_length, MSG_NOSIGNAL);
  out_length = 0;
}

static void queue_line(struct sensor *s, long number) {
  s->pending += sprintf(s->out + s->pending, "{\"dev\":%d,\"n\":%ld,\"temp\":21.5,\"rh\":40.2,\"ok\":true}\n",
                        (int)(s - sensors), number);
}

static void flush(struct sensor *s) {
  int n = s->pending ? write(s->fd, s->out, s->pending < chunk ? s->pending : chunk) : 0;
  if (n > 0) memmove(s->out, s->out + n, s->pending -= n);
}

/* Sends for `seconds`, then waits up to five more for what is outstanding. Returns the lines sent. */
static uint64_t run(int seconds) {
  uint64_t start = now_ns(), stop = start + seconds * SECOND, sent = 0;
  long before[PORTS];
  for (int i = 0; i < ports; i++) before[i] = sensors[i].sent;
  delivered = wire_bytes = 0;
  for (uint64_t now = start; now < stop || (delivered < sent && now < stop + 5 * SECOND); now = now_ns()) {
    for (int i = 0; i < ports; i++) {
      struct sensor *s = &sensors[i];
      /* Paced ports are staggered, as independent sensors are. */
      long due = rate ? before[i] + (long)((now - start) / 1e9 * rate + (double)i / ports) : s->next + WINDOW;
      for (; now < stop && s->sent < due && s->pending < 4000; sent++) {
        s->sent_ns[s->sent % STAMPS] = now;
        queue_line(s, s->sent++);
      }
      flush(s);
    }
    serve_cloud(100000);
  }
  return sent;
}

static void wait_until_every_port_flows(void) {
  uint64_t start = now_ns(), next_probe = start;
  for (int waiting = 1; waiting; serve_cloud(1000000)) {
    int probe = now_ns() >= next_probe;
    if (probe) next_probe += SECOND / 20;
    waiting = 0;
    for (struct sensor *s = sensors; s < sensors + ports; s++) {
      waiting |= !s->probed;
      if (probe && !s->probed && !s->pending) queue_line(s, -1);
      flush(s);
    }
    if (now_ns() > start + 30 * SECOND) die("no reading reached the sink in 30 s");
  }
}

static void open_sensor(int index, const char *folder) {
  struct termios raw = {.c_cflag = CREAD | CLOCAL | B115200};
  char link[4096];
  int slave; /* held open, so that the port outlives the gateway's opens and closes */
  cfmakeraw(&raw);
  if (openpty(&sensors[index].fd, &slave, NULL, &raw, NULL)) die("cannot open a pseudo-terminal");
  fcntl(sensors[index].fd, F_SETFL, O_NONBLOCK);
  snprintf(link, sizeof link, "%s/tty%d", folder, index);
  unlink(link);
  if (symlink(ttyname(slave), link)) die("cannot write in the folder given by -d");
}

static int ascending(const void *a, const void *b) {
  return (*(uint64_t *)a > *(uint64_t *)b) - (*(uint64_t *)a < *(uint64_t *)b);
}

int main(int argc, char **argv) {
  int port = 0, seconds = 5, warm_up = 2;
  int *options[] = {&port, &ports, &rate, &seconds, &warm_up, &chunk};
  const char *letters = "pnrtuc", *folder = NULL;
  for (int o; (o = getopt(argc, argv, "p:d:n:r:t:u:c:")) != -1;) {
    if (o == '?') die("see the head of serialload.c for usage");
    if (o == 'd') folder = optarg;
    else *options[strchr(letters, o) - letters] = atoi(optarg);
  }
  if (!port || !folder || optind == argc || ports < 1 || ports > PORTS) die("see the head of serialload.c for usage");

  struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  listener = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (bind(listener, (void *)&address, sizeof address) || listen(listener, 4)) die("the sink's port is taken");
  for (int i = 0; i < ports; i++) open_sensor(i, folder);

  uint64_t launched = now_ns();
  if (!(gateway = fork())) {
    setsid();
    dup2(2, 1);
    closefrom(3);
    execvp(argv[optind], argv + optind);
    _exit(127);
  }
  wait_until_every_port_flows();
  double first_ms = (now_ns() - launched) / 1e6;
  uint64_t warm = run(warm_up), lost = warm - delivered, cpu = gateway_usage().cpu_ns, start = now_ns();
  uint64_t sent = run(seconds);
  double elapsed = (now_ns() - start) / 1e9, count = delivered ? delivered : 1;
  struct usage after = gateway_usage();
  stop_gateway();

  size_t kept = delivered < SAMPLES ? delivered : SAMPLES;
  qsort(latency, kept, sizeof *latency, ascending);
  lost += sent - delivered;
  printf("{\"per_s\":%.0f,\"cpu_us\":%.2f,\"p50_us\":%.0f,\"p99_us\":%.0f,\"pss_mb\":%.1f,\"rss_mb\":%.1f,"
         "\"first_ms\":%.0f,\"wire_bytes\":%.1f,\"lost\":%ld,\"disordered\":%lu}\n",
         delivered / elapsed, (after.cpu_ns - cpu) / 1e3 / count, latency[kept / 2] / 1e3,
         latency[kept * 99 / 100] / 1e3, after.pss_kb / 1024.0, after.rss_kb / 1024.0, first_ms,
         wire_bytes / count, (long)lost, disordered);
  return lost || disordered || !delivered;
}
