/* A sample between reading and unwinding: it still has addresses, and maybe a stack copy. */
#pragma once

#include "import/perf_catalog.h"
#include "perfdata/records.h"

struct raw_sample {
    const struct imported_event *event;
    uint64_t time;
    uint64_t moment; /* its place on the timeline: the time, or a count in a file without times */
    uint64_t period, ip;
    int32_t pid, tid, cpu;
    uint8_t mode;          /* PERF_RECORD_MISC_KERNEL and the like */
    bool lacks_user_chain; /* it was deferred, and never came */
    struct words chain;
    struct words deferred_chain; /* the user's addresses, which follow `chain` */
    struct perf_registers registers;
    struct bytes stack, extra;
};

/* Leaves `time` and `moment` to the caller. `extra` points into `scratch`. */
void raw_sample_from(const struct perf_sample *fields, const struct imported_event *event,
                     uint16_t misc, struct buffer *scratch, struct raw_sample *sample);

/* Appends a copy with all that it points to, for raw_sample_load in this process. */
void raw_sample_store(struct buffer *out, const struct raw_sample *sample);
void raw_sample_load(struct cursor *stored, struct raw_sample *sample);
