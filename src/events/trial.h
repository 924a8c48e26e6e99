/* Asks the kernel whether an event exists. */
#pragma once

#include <linux/perf_event.h>

#include "base/macros.h"

/* Opens the event, disabled, on the calling thread's user-space code, and closes it again. */
bool can_sample(struct perf_event_attr attr);
