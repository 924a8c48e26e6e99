/* A bounded first-in, first-out queue of pointers between threads. */
#pragma once

#include "base/error.h"

struct queue;

MUST_USE struct queue *queue_new(size_t capacity);
/* Items still inside are not freed. */
void queue_free(struct queue *queue);

/* Deadlines are on clock_now's clock: 0 does not wait, NO_DEADLINE waits for good. */

/* False if the queue is closed, or still full at the deadline. */
MUST_USE bool queue_push(struct queue *queue, void *item, uint64_t deadline);
/* NULL if the queue is still empty at the deadline, or has ended. */
void *queue_pop(struct queue *queue, uint64_t deadline);
/* Refuses new items; those inside can still be popped. */
void queue_close(struct queue *queue);
/* Closed and empty. */
bool queue_ended(struct queue *queue);

DEFINE_AUTO(queue, queue_free)
