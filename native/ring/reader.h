/* One thread that reads every serial port into its ring. All of these are called from the event loop's thread. */
#pragma once
#include "ring.h"

enum { MAX_PORTS = 1024, PING_ANSWER = -1 };

struct reader;

/* `wake` is called on the reader's thread, with the port whose consumer is asleep. NULL and errno on failure. */
struct reader *reader_start(void (*wake)(void *context, int port), void *context);

/* Starts reading the non-blocking `fd`. Returns the port's number, or -1 and errno. */
int reader_add(struct reader *reader, int fd, struct ring ring);

/* Goes on reading a port whose ring was full. */
void reader_resume(struct reader *reader, int port);

/* Commits what was read. Once this returns, the thread touches neither the port's descriptor nor its ring. */
void reader_remove(struct reader *reader, int port);

/* Has the thread call `wake` with PING_ANSWER, which shows that it is not stuck. */
void reader_ping(struct reader *reader);

void reader_stop(struct reader *reader);
