/*
 * mqttload: a closed-loop MQTT 3.1.1 load generator, the same yardstick for every broker.
 *
 *   cc -O2 -o mqttload mqttload.c
 *   mqttload -p PORT [-P publishers] [-S subscribers] [-q 0|1] [-s payload bytes]
 *            [-w window] [-b packets per write] [-T topics] [-t seconds] [-k broker pid]
 *
 * Publisher i sends to load/i, or with -T to each of that many topics in turn, and every subscriber
 * takes load/#. A publisher is never more than `window` messages ahead of the slowest subscriber,
 * so a correct broker has no reason to drop.
 * Every delivery is checked for order. With -w 1 -P 1 -S 1 the run is a latency test.
 * It connects to 127.0.0.1 only, stops by itself, and prints one JSON line; exit 1 on any loss.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { BUFFER = 1 << 18, SAMPLES = 1 << 20, MAX_IN_FLIGHT = 16384 };

struct stamp { uint32_t publisher, sequence; uint64_t sent_ns; };

struct client {
  int fd, in_length, out_length;
  uint32_t sent, acked; /* publishers */
  uint32_t *next;       /* subscribers: the sequence expected from each publisher */
  uint8_t in[BUFFER], out[BUFFER];
};

static int port = 1883, publishers = 1, subscribers = 1, qos, size = 64, window = 500, batch = 100, topics;
static struct client *clients;
static uint64_t delivered, disordered, latency[SAMPLES];

static void die(const char *why) { fprintf(stderr, "mqttload: %s\n", why); exit(2); }

static uint64_t now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000ull + t.tv_nsec;
}

/* CPU time of all of a process's threads. */
static uint64_t cpu_ns(int pid) {
  clockid_t clock;
  struct timespec t;
  if (!pid || clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &t)) return 0;
  return t.tv_sec * 1000000000ull + t.tv_nsec;
}

static uint8_t *put_header(uint8_t *p, int first, int length) {
  *p++ = first;
  do { *p++ = (length & 127) | (length > 127 ? 128 : 0); } while (length >>= 7);
  return p;
}

static uint8_t *put_u16(uint8_t *p, int value) { *p++ = value >> 8; *p++ = value; return p; }

static uint8_t *put_text(uint8_t *p, const char *text) {
  return mempcpy(put_u16(p, strlen(text)), text, strlen(text));
}

static void exchange(int fd, uint8_t *packet, uint8_t *end, int reply_length, int worst_code) {
  uint8_t reply[5];
  if (write(fd, packet, end - packet) != end - packet) die("short write in the handshake");
  if (recv(fd, reply, reply_length, MSG_WAITALL) != reply_length) die("no reply in the handshake");
  if (reply[reply_length - 1] > worst_code) die("the broker refused the handshake");
}

static void open_client(struct client *c, int index, int poller) {
  struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  struct timeval patience = {10, 0};
  uint8_t packet[96], *p;
  char id[32];
  int on = 1;
  c->fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(c->fd, (void *)&to, sizeof to)) die("cannot connect");
  setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(c->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  sprintf(id, "load%dx%d", getpid(), index);
  p = put_text(put_header(packet, 0x10, 12 + strlen(id)), "MQTT");
  *p++ = 4; *p++ = 2;
  exchange(c->fd, packet, put_text(put_u16(p, 600), id), 4, 0);
  if (index >= publishers) {
    p = put_text(put_u16(put_header(packet, 0x82, 11), 1), "load/#");
    *p++ = qos;
    exchange(c->fd, packet, p, 5, qos);
    c->next = calloc(publishers, sizeof *c->next);
  }
  fcntl(c->fd, F_SETFL, O_NONBLOCK);
  epoll_ctl(poller, EPOLL_CTL_ADD, c->fd, &(struct epoll_event){EPOLLIN, {.ptr = c}});
}

static void flush(struct client *c) {
  if (!c->out_length) return;
  int n = send(c->fd, c->out, c->out_length, MSG_NOSIGNAL);
  if (n < 0 && errno != EAGAIN) die("the broker closed a connection");
  if (n > 0) memmove(c->out, c->out + n, c->out_length -= n);
}

static uint32_t slowest(int publisher) {
  uint32_t least = UINT32_MAX;
  for (int s = publishers; s < publishers + subscribers; s++)
    if (clients[s].next[publisher] < least) least = clients[s].next[publisher];
  return least;
}

static int publish(int index) {
  struct client *c = &clients[index];
  uint32_t floor = slowest(index);
  char topic[24];
  int count = 0, topic_length = sprintf(topic, "load/%d", index);
  if (qos && c->acked < floor) floor = c->acked;
  for (; count < batch && c->sent - floor < (uint32_t)window && c->out_length + size + 64 < BUFFER; count++) {
    if (topics) topic_length = sprintf(topic, "load/%u", c->sent % topics);
    uint8_t *p = put_header(c->out + c->out_length, 0x30 | qos << 1, 2 + topic_length + 2 * qos + size);
    p = put_text(p, topic);
    if (qos) p = put_u16(p, c->sent % 65535 + 1);
    memset(p, 'x', size);
    memcpy(p, &(struct stamp){index, c->sent++, now_ns()}, sizeof(struct stamp));
    c->out_length = p + size - c->out;
  }
  return count;
}

static void on_packet(struct client *c, int first, uint8_t *body, uint64_t now) {
  if (first >> 4 == 4) c->acked++;
  if (first >> 4 != 3 || !c->next) return;
  struct stamp stamp;
  body += 2 + (body[0] << 8 | body[1]);
  if (first & 6) {
    if (c->out_length + 4 > BUFFER) die("the broker does not read acknowledgements");
    c->out_length = (uint8_t *)mempcpy(put_header(c->out + c->out_length, 0x40, 2), body, 2) - c->out;
    body += 2;
  }
  memcpy(&stamp, body, sizeof stamp);
  if (stamp.publisher >= (uint32_t)publishers) die("a payload came back changed");
  if (stamp.sequence != c->next[stamp.publisher]) disordered++;
  c->next[stamp.publisher] = stamp.sequence + 1;
  latency[delivered++ % SAMPLES] = now - stamp.sent_ns;
}

static void receive(struct client *c) {
  int n = read(c->fd, c->in + c->in_length, BUFFER - c->in_length), at = 0;
  if (n < 0 && errno == EAGAIN) return;
  if (n <= 0) die("the broker closed a connection");
  uint64_t now = now_ns();
  c->in_length += n;
  for (;;) {
    int length = 0, shift = 0, body = at + 1, more = 128;
    for (; more && body < c->in_length; shift += 7) {
      length |= (c->in[body] & 127) << shift;
      more = c->in[body++] & 128;
    }
    if (more || body + length > c->in_length) break;
    on_packet(c, c->in[at], c->in + body, now);
    at = body + length;
  }
  memmove(c->in, c->in + at, c->in_length -= at);
}

static int ascending(const void *a, const void *b) {
  return (*(uint64_t *)a > *(uint64_t *)b) - (*(uint64_t *)a < *(uint64_t *)b);
}

int main(int argc, char **argv) {
  int seconds = 3, broker = 0, poller = epoll_create1(0);
  int *options[] = {&port, &publishers, &subscribers, &qos, &size, &window, &batch, &topics, &seconds, &broker};
  const char *letters = "pPSqswbTtk";
  for (int o; (o = getopt(argc, argv, "p:P:S:q:s:w:b:T:t:k:")) != -1;) {
    if (o == '?') die("see the head of mqttload.c for usage");
    *options[strchr(letters, o) - letters] = atoi(optarg);
  }
  if (size < 16 || size > 65536 || qos < 0 || qos > 1 || publishers < 1 || subscribers < 1 || window > MAX_IN_FLIGHT)
    die("-s is 16..65536, -q is 0 or 1, -P and -S are at least 1, -w is at most 16384");
  int total = publishers + subscribers;
  clients = calloc(total, sizeof *clients);
  for (int i = 0; i < total; i++) open_client(&clients[i], i, poller);

  uint64_t start = now_ns(), stop = start + seconds * 1000000000ull, cpu = cpu_ns(broker), owed = 0;
  for (uint64_t now = start; now < stop || (delivered < owed && now < stop + 3000000000ull); now = now_ns()) {
    struct epoll_event events[256];
    int wrote = 0;
    for (int i = 0; i < total; i++) {
      if (i < publishers && now < stop) wrote += publish(i);
      flush(&clients[i]);
    }
    owed += (uint64_t)wrote * subscribers;
    for (int n = epoll_wait(poller, events, 256, wrote ? 0 : 5); n-- > 0;) receive(events[n].data.ptr);
  }
  double elapsed = (now_ns() - start) / 1e9, used = cpu_ns(broker) - cpu;
  size_t kept = delivered < SAMPLES ? delivered : SAMPLES;
  qsort(latency, kept, sizeof *latency, ascending);
  printf("{\"per_s\":%.0f,\"cpu_us\":%.3f,\"p50_us\":%.0f,\"p99_us\":%.0f,\"lost\":%ld,\"disordered\":%lu}\n",
         delivered / elapsed, used / 1e3 / (delivered ? delivered : 1), latency[kept / 2] / 1e3,
         latency[kept * 99 / 100] / 1e3, (long)(owed - delivered), disordered);
  return owed != delivered || disordered || !delivered;
}
