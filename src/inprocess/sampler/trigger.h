/* Sends a thread SAMPLING_SIGNAL as it uses the processor. Once started, it holds no descriptor. */
#pragma once

#include <signal.h>

#include "base/macros.h"
#include "unspool.h"

/* Ignored by default, so one that outlives its handler, as across exec, does no harm. */
#define SAMPLING_SIGNAL SIGURG
#define MAX_SAMPLING_FREQUENCY 50000

struct trigger {
    uint64_t period; /* ns */
    uint64_t seen;   /* the event's overflows, or the timer's ns, that are accounted for */
    const struct perf_event_mmap_page *ring; /* NULL for a timer */
    int handle;                              /* the event's descriptor until it starts; the timer */
    int32_t tid;
};

/* Both return 0 or an errno value. The trigger has to be closed once it is open. */
int trigger_open(struct trigger *trigger, int32_t tid, uint64_t period, enum usp_clock clock);
int trigger_start(struct trigger *trigger);

/* The shortest period that a timer can keep: the kernel's tick. */
uint64_t timer_resolution(void);

/* The rest are safe in a signal handler. */

/* May be called more than once. */
void trigger_close(struct trigger *trigger);
bool is_from_timer(const siginfo_t *info);
/* The weight of the sample that is due, or 0 if none is. `missed` counts those never taken. */
uint64_t trigger_take(struct trigger *trigger, const siginfo_t *info, uint64_t *missed);
/* Gives up the samples that came due while the last was being taken. False if there were none. */
bool trigger_skip_overrun(struct trigger *trigger);
/* Gives up and counts those that are due, if a signal on its way cannot explain so many. */
uint64_t trigger_skip_blocked(struct trigger *trigger);
