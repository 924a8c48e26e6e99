#pragma once

#include "base/clock.h"
#include "base/observer.h"
#include "inprocess/sampler/sampled_thread.h"

/* Says that some thread is sampled by a CPU timer, if that makes a difference. */
static inline void tell_of_timers(const struct observer *observer,
                                  const struct sampling_settings *settings)
{
    uint64_t tick = timer_resolution();
    if (settings->period < tick)
        observer_notice(observer,
                        "%ssampling by CPU timers, which the kernel's tick limits to %llu Hz; each "
                        "sample is weighed by the time that it stands for",
                        settings->clock == USP_CLOCK_AUTO ? "perf events are not available, so "
                                                          : "",
                        NS_PER_SECOND / tick);
}
