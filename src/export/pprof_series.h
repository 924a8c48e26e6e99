/* One pprof profile for each interval of the wall clock that has samples. */
#pragma once

#include "analysis/scan.h"

/* Set the first four and zero the rest. */
struct pprof_series {
    uint64_t interval; /* ns; intervals start at its multiples */
    enum weight weight;
    /* Takes a whole profile. `start` is in ns since 1970, and rises from call to call. */
    struct usp_error *(*deliver)(void *context, uint64_t start, struct bytes profile);
    void *context;

    uint64_t lost;                       /* samples; the next profile tells of them */
    VECTOR(struct open_interval *) open; /* by start */
    size_t max_open;                     /* 0 for the default */
    struct open_interval *last_used;
    const struct recorded_source *source;
    uint64_t wall_offset; /* of `source` */
    uint64_t delivered_until;
};

/* Delivers the profiles of all that is selected. */
MUST_USE struct usp_error *pprof_series_write(struct pprof_series *series,
                                              struct selection *selection);

/*
 * For live sources. The context is the series. A sample whose interval was delivered counts in the
 * first that was not.
 */
sample_visitor pprof_series_add;
/* Delivers the intervals that are over and have stopped growing, or all if `is_last`. */
MUST_USE struct usp_error *pprof_series_deliver(struct pprof_series *series, bool is_last);

void pprof_series_free(struct pprof_series *series);
