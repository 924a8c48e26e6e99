/*
 * Enlarges the pool of parked stacks before it is full. It has a thread of its own, since the pool
 * fills while the tracker is busy with a large table.
 */
#pragma once

#include "capture/programs.h"

struct parking_growth;

/* Sets `*growth` also on failure. */
MUST_USE struct usp_error *parking_growth_start(struct programs *programs,
                                                struct parking_growth **growth);
void parking_growth_free(struct parking_growth *growth);
