/* What the parts of a capture share. */
#pragma once

#include <stdatomic.h>

#include "base/map.h"
#include "base/thread.h"
#include "capture/bpf/shared.h"
#include "capture/capture.h"
#include "capture/cpu_rings.h"
#include "capture/cpus.h"

/* An event keeps its id and spec for good, so that lanes can read them without a lock. */
struct live_event {
    uint32_t id;
    struct event_spec spec;
    struct trace_filter *filter; /* or NULL */
    char *filter_text;
    bool is_defined; /* the consumer has heard of it */
    bool is_active, is_wanted;
    struct sample_rate rate, wanted_rate;
};

struct capture {
    struct capture_options options;
    struct capture_consumer consumer;
    struct binary_set *binaries;
    uint32_t kernel_binary;
    uint64_t clock_offset; /* of our time namespace, which the kernel's times leave out */

    struct cpu_set chosen_cpus;
    ring_list rings; /* for each CPU that is present */
    int cpu_watch;

    struct programs *programs;             /* for CAPTURE_KERNEL, else NULL */
    struct table_store *tables;            /* for the others */
    struct parking_growth *parking_growth; /* or NULL */
    struct opening_index *openings;
    struct wait_table *waits;
    atomic_bool may_have_half_waits;
    struct tracker *tracker;
    VECTOR(struct lane *) lanes;
    struct plan *plan;
    uint32_t last_serial; /* of attachments and their openings */
    atomic_bool tracks_machine;
    atomic_bool keeps_births; /* in the census, for latecomers.c */

    struct live_event *_Atomic events[MAX_LIVE_EVENTS];
    atomic_uint event_count;

    pthread_mutex_t flush_mutex;
    uint64_t next_trim;
    uint64_t losses_noted[MAX_LIVE_EVENTS][KERNEL_LOSS_COUNT], misses_noted;
    /* Without BPF: what the rings have reported, and what events knew when they were closed. */
    _Atomic uint64_t lost_by_rings;
    uint64_t lost_by_closed;
    bool lacks_lost_counts; /* PERF_FORMAT_LOST came with Linux 6.0 */

    pthread_mutex_t failure_mutex;
    struct usp_error *failure;
};

/* Keeps the first error from a thread, for capture_flush to report. Accepts NULL. */
void capture_fail(struct capture *capture, struct usp_error *error);
/* Lets the calling thread run ahead of the targets, if that is allowed. */
void capture_hurry_thread(void);
MUST_USE struct usp_error *capture_note_loss(struct capture *capture, enum loss_cause cause,
                                             uint32_t event, uint64_t time, uint64_t count);
