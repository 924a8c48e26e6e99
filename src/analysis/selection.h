/* The inside of a selection: filter.c makes it, and sieve.c applies it. */
#pragma once

#include "analysis/patterns.h"

struct number_range {
    int64_t first, last;
};

typedef VECTOR(struct number_range) number_set;

struct selection {
    struct recording *recording;
    struct filter filter; /* with `from` and `until` worked out */
    number_set pids, tids, cpus;
    VECTOR(bool) takes_event;
    bool limits_time;
    _Atomic uint64_t taken, idle;
};

/* An empty set holds every number. */
static inline bool number_set_has(const number_set *set, int64_t number)
{
    vector_each(range, set)
        if (number >= range->first && number <= range->last)
            return true;
    return !set->count;
}

bool selection_has_thread(const struct selection *selection, const struct recorded_thread *thread);
