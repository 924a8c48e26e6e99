/* Closes descriptors on another thread, since closing a probe takes the kernel up to 100 ms. */
#pragma once

#include "base/queue.h"
#include "base/thread.h"

/* A zeroed one is ready for use. */
struct closer {
    struct queue *queue;
    pthread_t thread;
};

void closer_close(struct closer *closer, int fd);
/* Waits until all are closed. */
void closer_finish(struct closer *closer);
