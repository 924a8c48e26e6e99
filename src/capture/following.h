/* Starts and stops following what the processes of a target do. Sampling rests on this. */
#pragma once

#include "capture/attachment.h"

/* Threads may be born while others are being attached, but not for ever. */
#define MAX_RESCANS 8

/* Opens and enables a process's tracking, and enters its threads in the census. */
MUST_USE struct usp_error *follow_process(struct attachment *tracking);
/* Opens and enables the whole machine's tracking. */
MUST_USE struct usp_error *follow_machine(struct attachment *tracking);
/* Reads the processes that a wide target has already; the machine must be followed. */
MUST_USE struct usp_error *adopt_processes(struct capture *capture, const struct target *target);

/* After a target's tracking has stopped. With `is_still_seen`, the machine's tracking goes on. */
MUST_USE struct usp_error *forget_target(struct capture *capture, const struct target *target,
                                         bool is_still_seen);
/* After a time in which processes went untracked. */
MUST_USE struct usp_error *distrust_mappings(struct capture *capture);
