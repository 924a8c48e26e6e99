/* How many samples there were, and how many of their stacks are whole. */
#pragma once

#include "spool/recorded.h"

struct totals {
    uint64_t weight, samples;
    uint64_t by_status[STACK_STATUS_COUNT + 1];
};

static inline void totals_add_sample(struct totals *totals, const struct recorded_sample *sample)
{
    totals->weight += sample->weight;
    totals->samples += sample->count;
    totals->by_status[sample->status] += sample->count;
}

static inline void totals_add(struct totals *totals, const struct totals *more)
{
    totals->weight += more->weight;
    totals->samples += more->samples;
    for (unsigned i = 0; i <= STACK_STATUS_COUNT; i++)
        totals->by_status[i] += more->by_status[i];
}

static inline uint64_t totals_truncated(const struct totals *totals)
{
    uint64_t count = 0;
    for (unsigned i = 0; i <= STACK_STATUS_COUNT; i++)
        count += stack_is_truncated(i) ? totals->by_status[i] : 0;
    return count;
}

static inline double percent_of(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}
