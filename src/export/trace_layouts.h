/* The parsed `format` of each event that has one. A zeroed set is empty. */
#pragma once

#include "base/map.h"
#include "model/event.h"
#include "model/tracepoint.h"

struct trace_layouts {
    struct map by_text;
};

/* `event` is a sample's `layout`. `*tracepoint` is NULL if it has no format that makes sense. */
MUST_USE struct usp_error *trace_layouts_find(struct trace_layouts *layouts,
                                              const struct event_info *event,
                                              const struct tracepoint **tracepoint);
void trace_layouts_free(struct trace_layouts *layouts);
