/* A process's profile of itself: its threads' samples, named and encoded on a thread of its own. */
#pragma once

#include "base/observer.h"
#include "inprocess/sampler/sampled_thread.h"
#include "spool/chunk.h"
#include "symbols/policy.h"

struct profiler;

struct profiler_options {
    uint64_t frequency;
    uint32_t max_depth;
    enum usp_clock clock;
    enum symbol_policy policy;
    size_t history_size;     /* 0 for no snapshots */
    struct chunk_sink *sink; /* or NULL */
    const struct observer *observer;
};

/* A process has one at a time. The sink and the observer outlive it. */
MUST_USE struct usp_error *profiler_start(const struct profiler_options *options,
                                          struct profiler **profiler);
/* Any thread may call these three. They also report a failure of the profiler's own thread. */
MUST_USE struct usp_error *profiler_add_this_thread(struct profiler *profiler);
/* Also after it has stopped. With `resets`, the next snapshot starts where this one ends. */
MUST_USE struct usp_error *profiler_snapshot(struct profiler *profiler, bool resets,
                                             struct chunk_sink *sink);
/* Returns once the sink has everything. */
MUST_USE struct usp_error *profiler_stop(struct profiler *profiler);
void profiler_free(struct profiler *profiler);
DEFINE_AUTO(profiler, profiler_free)
