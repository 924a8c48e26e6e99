/* Tells the programs of probes and tracepoints, which fire for every task, which hits to record. */
#pragma once

#include "capture/plan.h"

/* Makes the hits of this attachment count, and no longer those of the event's earlier one. */
void hook_filter_open(const struct attachment *hook);
void hook_filter_close(const struct attachment *hook);

/* Brings the targets up to what the plan wants. */
MUST_USE struct usp_error *hook_filter_set_targets(struct plan *plan);
