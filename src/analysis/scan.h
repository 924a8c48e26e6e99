/* Visits the selected samples, with their frames named and their `weight` set. */
#pragma once

#include "analysis/filter.h"

/* An error stops the scan and is returned by it. */
typedef struct usp_error *sample_visitor(void *context, const struct recorded_sample *sample);

/* In the order stored, on the caller's thread. */
MUST_USE struct usp_error *scan_samples(struct selection *selection, sample_visitor *visit,
                                        void *context);

/* How many workers are worth having; at least 1. */
unsigned scan_worker_count(const struct selection *selection);
/* In any order. Worker i gets the i-th of `worker_count` contexts of `context_size` bytes. */
MUST_USE struct usp_error *scan_in_parallel(struct selection *selection, sample_visitor *visit,
                                            void *contexts, size_t context_size,
                                            unsigned worker_count);

/* Any callback may be NULL. Tracking is not filtered: later samples depend on all of it. */
struct timeline_visitor {
    sample_visitor *sample;
    struct usp_error *(*note)(void *context, const struct recorded_note *note);
    tracking_visitor *tracking;
    void *context;
};

/* By time; at equal times tracking, then notes, then samples. Holds only chunks that overlap. */
MUST_USE struct usp_error *scan_in_time_order(struct selection *selection,
                                              const struct timeline_visitor *visitor);

/*
 * For live sources: the samples that came since the last call, which the recording then forgets
 * along with its notes (see recording_consume). Make a new selection for each call, once the
 * recording has events.
 */
MUST_USE struct usp_error *scan_and_consume(struct selection *selection, sample_visitor *visit,
                                            void *context);
