#include "events/trial.h"

#include <sys/syscall.h>

#include "base/cleanup.h"

bool can_sample(struct perf_event_attr attr)
{
    attr.size = sizeof(attr);
    attr.disabled = attr.exclude_kernel = attr.exclude_hv = true;
    attr.freq = false;
    attr.sample_period = 1000000;
    AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd >= 0;
}
