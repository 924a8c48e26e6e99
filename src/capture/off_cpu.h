/* The waits that are under way when recording them starts or stops. */
#pragma once

#include "capture/target.h"

/* Call before the event is enabled. */
MUST_USE struct usp_error *off_cpu_arm(struct capture *capture, uint32_t event);
/* Starts a span, as of now, for each thread of the target that is waiting. */
MUST_USE struct usp_error *off_cpu_begin_waits(struct capture *capture,
                                               const struct target *target);
/* Ends the spans of a target as of now; of all, if it is NULL or wide. */
MUST_USE struct usp_error *off_cpu_end_waits(struct capture *capture, const struct target *target);
/* Forgets waits of which one end was lost. It follows a flush. */
void off_cpu_sweep(struct capture *capture);
