/* Joins recordings. Ids count within a source, so chunks pass as they are; repeats are dropped. */
#pragma once

#include "spool/parser.h"
#include "stream/hub.h"

struct merger;

MUST_USE struct merger *merger_new(void);
void merger_free(struct merger *merger);
DEFINE_AUTO(merger, merger_free)

/* Opens a file or "-", and checks that it is a recording. The name outlives the merger. */
MUST_USE struct usp_error *merger_add(struct merger *merger, const char *path, const char *name);

struct merge_totals {
    uint64_t sources;
    uint64_t repeated_samples;
    uint64_t damaged_inputs;
};

/* The observer hears of each damaged input; what is readable in it is merged. */
MUST_USE struct usp_error *merger_run(struct merger *merger, struct hub *hub,
                                      const struct observer *observer, struct merge_totals *totals);
