/*
 * Keeps the census up to date and finishes parked stacks. Its own thread does so when a stack is
 * parked or a ring fills; any other thread does so when it needs the result.
 */
#pragma once

#include "capture/census.h"

struct tracker;

/* What the tracker has for one lane. */
struct delivery {
    tracking_list tracking;
    struct buffer records; /* each a struct record, of its record_size */
};

void delivery_free(struct delivery *delivery);

/* Sets `*tracker` also on failure. Stop it, and then the lanes, before freeing any of them. */
MUST_USE struct usp_error *tracker_new(struct capture *capture, struct tracker **tracker);
void tracker_stop(struct tracker *tracker);
void tracker_free(struct tracker *tracker);

/* Catches up to `time` at least, then exchanges the lane's emptied delivery for its next one. */
MUST_USE struct usp_error *tracker_collect(struct tracker *tracker, unsigned lane, uint64_t time,
                                           struct delivery *delivery);
/* Adds a record to a lane's delivery. */
MUST_USE struct usp_error *tracker_send(struct tracker *tracker, const struct record_head *head);
/* Frees the empty buffers that a burst has left large. */
void tracker_shrink(struct tracker *tracker);

/* Catches up, then runs `use` with the census to itself. `use` may be NULL. */
typedef struct usp_error *census_user(struct census *census, void *context);
MUST_USE struct usp_error *tracker_with_census(struct tracker *tracker, census_user *use,
                                               void *context);
/* Catches up, then does census_list. */
MUST_USE struct usp_error *tracker_list(struct tracker *tracker, uint32_t target,
                                        member_list *members);
