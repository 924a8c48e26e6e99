/* perf's "tracing data": the `format` files of tracepoints. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/map.h"

struct tracepoint_format {
    const char *name; /* SYSTEM:EVENT */
    const char *text;
};

/* Maps each id to a format in `storage`. Malformed data fails the cursor. */
MUST_USE struct usp_error *tracing_data_read(struct cursor *data, struct arena *storage,
                                             struct map *formats);

/* Each format is written with the ID that is its place in the list, from 1. */
void tracing_data_put(struct buffer *out, const struct tracepoint_format *formats, size_t count);
