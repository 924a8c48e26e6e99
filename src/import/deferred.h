/*
 * Joins samples to the user call chains that the kernel takes later, on the way back to user
 * space. Either half may come first in the file, and many samples may share a chain.
 */
#pragma once

#include "import/raw_sample.h"

struct deferred_generation {
    struct map chains;  /* struct deferred_piece, by thread and cookie */
    struct map waiting; /* lists of struct deferred_piece, likewise */
    uint64_t oldest;    /* the moment of a sample that has waited here, if any has */
    struct arena storage;
};

/* Zeroed but for `take` and `context`. */
struct deferred_chains {
    struct usp_error *(*take)(void *context, const struct raw_sample *sample);
    void *context;
    struct deferred_generation young, old;
    struct buffer scratch;
};

void deferred_chains_free(struct deferred_chains *chains);

/* Passes the sample to `take`: at once, unless its chain is yet to come. */
MUST_USE struct usp_error *deferred_add_sample(struct deferred_chains *chains,
                                               const struct raw_sample *sample);
MUST_USE struct usp_error *deferred_add_chain(struct deferred_chains *chains, int32_t tid,
                                              uint64_t cookie, struct words addresses);
/* Gives up on the samples that were already waiting at the last call, and forgets as old chains. */
MUST_USE struct usp_error *deferred_age(struct deferred_chains *chains);
/* No waiting sample is older than this moment. */
uint64_t deferred_oldest_waiting(const struct deferred_chains *chains);
