/* Applies a selection to the samples of one worker. For the scans only. */
#pragma once

#include "analysis/scan.h"
#include "spool/segment_reader.h"

/* Set the first three and zero the rest. */
struct sieve {
    struct selection *selection;
    sample_visitor *visit;
    void *context;

    struct selection_counts counts;
    const struct recorded_thread *last_thread;
    bool takes_last_thread;
    uint32_t shared_depth;            /* with the last sample that was visited */
    VECTOR(uint8_t) function_matches; /* of the patterns */
    VECTOR(uint8_t) stack_matches;    /* of the frames up to each depth */
    uint32_t matched_depth;
    VECTOR(uint8_t) location_matches; /* of the filters by binary and function */
    struct patterns *patterns;
};

/* Its context is the sieve. */
sample_consumer sieve_consume;
/* Adds the counts to the selection's. */
void sieve_finish(struct sieve *sieve);

/* Whether any of the segment's samples may be selected. */
bool selection_needs_segment(const struct selection *selection, const struct segment *segment);
/* Whether samples from this time on are all left out. */
bool selection_ends_before(const struct selection *selection, uint64_t time);
bool selection_hides_inlines(const struct selection *selection);
