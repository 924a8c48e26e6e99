/* Runs numbered jobs on several threads, and finishes them in order. */
#pragma once

#include "pack/codec/codec.h"

struct pipeline_steps {
    /* Many at once. `worker` is below the number of threads. */
    void (*run)(void *context, unsigned worker, uint64_t job);
    /* One at a time, in the order of the jobs; may be NULL. */
    void (*finish)(void *context, uint64_t job);
    void *context;
};

struct pipeline;

/* `asked` within its range, or for 0 the usable processors, up to `usual_limit`. */
unsigned pipeline_thread_count(unsigned asked, unsigned usual_limit);

/* Makes do with fewer threads if some cannot start. Signals never run on them. */
struct pipeline *pipeline_new(unsigned threads, struct pipeline_steps steps);
/* Waits for the jobs that have started, and drops the others. */
void pipeline_free(struct pipeline *pipeline);

/* Adds the next job; the first is 0. */
void pipeline_submit(struct pipeline *pipeline);
/* Waits until `count` jobs have finished. */
void pipeline_wait(struct pipeline *pipeline, uint64_t count);
