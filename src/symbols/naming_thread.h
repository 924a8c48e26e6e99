/* A thread that takes offsets to name from a queue, by binary and in order. It starts when needed.
 */
#pragma once

#include <stdatomic.h>

#include "base/observer.h"
#include "base/thread.h"
#include "base/vector.h"

#define NAMING_SLICE_SIZE 256

struct naming_request {
    uint64_t offset;
    uint32_t binary;
};

struct naming_job {
    const char *thread_name;
    /* Gets rising offsets of one binary, at most NAMING_SLICE_SIZE at a time. */
    struct usp_error *(*name)(void *context, uint32_t binary, const uint64_t *offsets,
                              size_t count);
    /* Runs before each batch, when prompted, and at `interval` if that is not 0. May be NULL. */
    struct usp_error *(*refresh)(void *context);
    uint64_t interval;
    void *context;
};

struct naming_thread {
    struct naming_job job;
    atomic_bool is_stopping; /* for long work to look at */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work, has_advanced;
    pthread_t thread;
    bool is_running;
    VECTOR(struct naming_request) pending;
    uint64_t requested, done; /* a prompt counts as one */
    uint64_t done_in_batch;
    struct usp_error *failure;
};

void naming_thread_init(struct naming_thread *thread, struct naming_job job);
/* Abandons what is queued, and waits for the thread to end. */
void naming_thread_stop(struct naming_thread *thread);

/* Once the job has failed, these give its error. */
MUST_USE struct usp_error *naming_thread_add(struct naming_thread *thread,
                                             const struct naming_request *requests, size_t count);
MUST_USE struct usp_error *naming_thread_start(struct naming_thread *thread);
MUST_USE struct usp_error *naming_thread_prompt(struct naming_thread *thread);
/* Waits for what was added so far. A long wait is reported as `activity`; `observer` may be NULL.
 */
MUST_USE struct usp_error *naming_thread_wait(struct naming_thread *thread, uint64_t deadline,
                                              const struct observer *observer,
                                              const char *activity);
