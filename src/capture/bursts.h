/*
 * After a stall or a burst of records, buffers and the heap stay as large as they then became. This
 * tells when that is over, so that the memory can be given back.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bursts {
    uint64_t total;           /* at the last call */
    uint64_t peak, peak_time; /* the most between two calls, and when it last came near that */
};

/* `total` counts all bytes handled so far. True once for each burst, a while after its end. */
bool burst_has_passed(struct bursts *bursts, uint64_t total, uint64_t now);
