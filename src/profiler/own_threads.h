/* Keeps every thread of this process sampling itself. One thread at a time may use it. */
#pragma once

#include "base/map.h"
#include "inprocess/harvester.h"
#include "inprocess/sampler/sampled_thread.h"

/* Zeroed but for the first three. */
struct own_threads {
    struct sampling_settings settings;
    struct harvester *harvester;
    const struct observer *observer;
    struct map threads; /* by tid */
    uint64_t scan_number;
    bool has_told_of_timers, has_told_of_failure, has_told_of_listing;
};

/* Samples the calling thread, unless it is sampled already. */
MUST_USE struct usp_error *own_threads_add_this(struct own_threads *threads);
/* Adds new threads and retires ended ones. Threads that are out of reach are only a notice. */
MUST_USE struct usp_error *own_threads_scan(struct own_threads *threads);
void own_threads_count_blocked(struct own_threads *threads);
/* Stops all sampling and closes the channels. */
void own_threads_stop(struct own_threads *threads);
