/* What is sampled. The enum's numbers are stored in recordings. */
#pragma once

#include "base/macros.h"

#define MAX_EVENTS 65535

enum event_kind {
    EVENT_COUNTER = 0, /* a period counts occurrences, such as cycles */
    EVENT_CLOCK = 1,   /* a period is ns on a CPU */
    EVENT_TRACEPOINT = 2,
    EVENT_PROBE = 3,
    EVENT_OFF_CPU = 4, /* a period is ns off a CPU */
};

struct event_info {
    uint32_t id; /* from 0, within one source */
    enum event_kind kind;
    const char *name;   /* as the user gave it */
    uint64_t frequency; /* the first rate asked for in Hz, or 0 */
    uint64_t period;    /* the first period asked for, or 0 */
    /* The samples have no times, and each stands for `period` samples: folded stacks. */
    bool is_aggregated;
    /* PERF_SAMPLE_* bits of the fields in sample.extra: perf's layout, little-endian. */
    uint64_t extra_fields;
    struct bytes perf_attr;   /* the perf_event_attr, little-endian, if there was one */
    const char *trace_format; /* a tracepoint's `format` file, which describes RAW; or NULL */
};
