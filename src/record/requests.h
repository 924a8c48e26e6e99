/* Passes changes on to a capture's batch. */
#pragma once

#include "record/change.h"

/* Appends the events that a CHANGE_ADD_EVENT names; off-CPU time is none of them. */
MUST_USE struct usp_error *change_parse_events(const struct change *change,
                                               struct event_list *events);
bool change_adds_off_cpu(const struct change *change);

/*
 * Does nothing for a change that is not the capture's. It takes over `events`, which are the
 * change's own. `rate` is for those that have none.
 */
MUST_USE struct usp_error *request_change(struct capture *capture, const struct change *change,
                                          struct event_list *events, struct sample_rate rate);
