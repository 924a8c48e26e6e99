/* Made-up sources that use every part of the format. */
#pragma once

#include "base/buffer.h"
#include "spool/writer.h"

/* A few of each kind of record and sample, in a few kilobytes. */
MUST_USE struct usp_error *write_every_kind(struct chunk_sink *sink, int level, uint64_t source);

/* Random samples of event 0 that wander over the stacks of many threads, with extreme values. */
struct wanderer {
    uint64_t seed;
    unsigned frame_variety;
    struct sample sample;
    struct frame frames[200]; /* outermost last */
    uint8_t extra[16];
};

/* Defines what the samples refer to. */
MUST_USE struct usp_error *wanderer_define(struct spool_source *source);
const struct sample *wanderer_next(struct wanderer *wanderer);

/* Collects one copy in memory. Zeroed and then begun. */
struct memory_copy {
    struct chunk_sink sink;
    struct copy_tally tally;
    struct buffer bytes;
};

void memory_copy_begin(struct memory_copy *copy);
MUST_USE struct usp_error *memory_copy_end(struct memory_copy *copy);
void memory_copy_free(struct memory_copy *copy);
