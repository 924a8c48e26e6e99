/* A --filter expression in ftrace's syntax, tested against a tracepoint's records in user space. */
#pragma once

#include "model/tracepoint.h"

struct trace_filter;

/* The filter keeps no pointer to either argument. */
MUST_USE struct usp_error *trace_filter_compile(const struct tracepoint *tracepoint,
                                                const char *text, struct trace_filter **filter);
void trace_filter_free(struct trace_filter *filter);
DEFINE_AUTO(trace_filter, trace_filter_free)

/* A hit of the tracepoint. */
struct trace_hit {
    struct bytes record; /* as in PERF_SAMPLE_RAW; a field that it does not hold matches nothing */
    uint32_t cpu;        /* for the field CPU */
};

/* Any thread may call it. */
bool trace_filter_matches(const struct trace_filter *filter, const struct trace_hit *hit);
