/*
 * For a growing list of address ranges, the union of each whole block of them, so that a search can
 * pass over blocks that miss an address. A zeroed summary is empty, and merely spares no work.
 */
#pragma once

#include "base/vector.h"

#define SUMMARY_LEVELS 4

struct address_range {
    uint64_t start, end;
};

typedef VECTOR(struct address_range) range_union; /* by address */

struct range_summary {
    VECTOR(range_union) blocks[SUMMARY_LEVELS];
};

/* Takes in what was appended to a list of items that each begin with an address_range. */
void range_summary_extend(struct range_summary *summary, const void *items, size_t count,
                          size_t item_size);
/* The first index from this one on whose range may hold the address. */
size_t range_summary_skip(const struct range_summary *summary, size_t index, uint64_t address);
/* Leaves it empty and usable. */
void range_summary_free(struct range_summary *summary);
