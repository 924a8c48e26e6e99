/* Takes what a capture produces, has its frames named, and encodes it all into chunks. */
#pragma once

#include "capture/capture.h"
#include "spool/writer.h"
#include "symbols/symbolizer.h"

struct tally {
    uint64_t samples;
    uint64_t stacks[STACK_STATUS_COUNT];
    uint64_t lost[LOSS_CAUSE_COUNT];
    uint64_t throttles;
};

struct collector {
    struct binary_set *binaries;
    struct spool_source *source;
    struct symbolizer *symbolizer;
    VECTOR(struct collector_lane *) lanes;
    _Atomic uint64_t lost[LOSS_CAUSE_COUNT], throttles;
};

/* `collector` starts zeroed, and is freed even after a failure. */
MUST_USE struct usp_error *collector_init(struct collector *collector, struct chunk_sink *sink,
                                          int level, const struct binary_set_options *binaries,
                                          const struct symbolizer_options *names);
void collector_free(struct collector *collector);

struct capture_consumer collector_consumer(struct collector *collector);
/* Call once, before the first sample or flush. */
MUST_USE struct usp_error *collector_add_lanes(struct collector *collector, unsigned count);
/* Any thread may call it. */
struct tally collector_tally(const struct collector *collector);
uint64_t tally_lost_samples(const struct tally *tally);
