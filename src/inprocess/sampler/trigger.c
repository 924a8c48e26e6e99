#include "inprocess/sampler/trigger.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "inprocess/sampler/own_memory.h"

#define RING_SIZE (2 * OWN_PAGE_SIZE)
/* In periods. A timer is looked at only when a tick finds its thread running. */
#define TIMER_LATENESS 8

/* Its address marks the signals of this copy's timers. */
static char timer_mark;

static int open_event(struct trigger *trigger)
{
    /* A signal that was raised in the kernel would interrupt the program's system calls. */
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attr),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = trigger->period,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attr, trigger->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno;
    /* The mapping counts overflows and keeps the event alive; no child inherits it. */
    void *ring = mmap(NULL, RING_SIZE, PROT_READ, MAP_SHARED, fd, 0);
    struct f_owner_ex owner = {F_OWNER_TID, trigger->tid};
    if (ring != MAP_FAILED && !fcntl(fd, F_SETOWN_EX, &owner) &&
        !fcntl(fd, F_SETSIG, SAMPLING_SIGNAL) && !fcntl(fd, F_SETFL, O_ASYNC)) {
        trigger->ring = ring;
        trigger->handle = fd;
        return 0;
    }
    int number = errno;
    if (ring != MAP_FAILED)
        munmap(ring, RING_SIZE);
    close(fd);
    return number;
}

/* The kernel's encoding of one thread's scheduler clock. */
static clockid_t clock_of(int32_t tid)
{
    return (clockid_t)(~(uint32_t)tid << 3 | 6);
}

/* 0 for a thread that has ended. */
static uint64_t cpu_time_of(int32_t tid)
{
    struct timespec used;
    return clock_gettime(clock_of(tid), &used) ? 0 : used.tv_sec * NS_PER_SECOND + used.tv_nsec;
}

static int open_timer(struct trigger *trigger)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = SAMPLING_SIGNAL,
        .sigev_value.sival_ptr = &timer_mark,
        ._sigev_un._tid = trigger->tid,
    };
    if (syscall(SYS_timer_create, clock_of(trigger->tid), &event, &trigger->handle))
        return errno == EINVAL ? ESRCH : errno;
    trigger->seen = cpu_time_of(trigger->tid);
    return 0;
}

int trigger_open(struct trigger *trigger, int32_t tid, uint64_t period, enum usp_clock clock)
{
    *trigger = (struct trigger){.period = period, .tid = tid};
    if (clock == USP_CLOCK_TIMER)
        return open_timer(trigger);
    int number = open_event(trigger);
    return number && number != ESRCH && clock == USP_CLOCK_AUTO ? open_timer(trigger) : number;
}

int trigger_start(struct trigger *trigger)
{
    struct itimerspec times = {timespec_of(trigger->period), timespec_of(trigger->period)};
    if (!trigger->ring)
        return syscall(SYS_timer_settime, trigger->handle, 0, &times, NULL) ? errno : 0;
    int number = ioctl(trigger->handle, PERF_EVENT_IOC_ENABLE, 0) ? errno : 0;
    close(trigger->handle);
    return number;
}

void trigger_close(struct trigger *trigger)
{
    if (trigger->ring)
        munmap((void *)trigger->ring, RING_SIZE);
    else if (trigger->handle >= 0)
        syscall(SYS_timer_delete, trigger->handle);
    trigger->ring = NULL;
    trigger->handle = -1;
}

uint64_t timer_resolution(void)
{
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return tick.tv_nsec;
}

bool is_from_timer(const siginfo_t *info)
{
    return info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_mark;
}

/* How far the count of overflows, or the thread's clock, is ahead of what is accounted for. */
static uint64_t lead_of(const struct trigger *trigger)
{
    /* With no fields asked for, each overflow writes a bare header. */
    uint64_t now = trigger->ring ? __atomic_load_n(&trigger->ring->data_head, __ATOMIC_RELAXED) /
                                       sizeof(struct perf_event_header)
                                 : cpu_time_of(trigger->tid);
    return now > trigger->seen ? now - trigger->seen : 0;
}

static uint64_t advance(struct trigger *trigger)
{
    uint64_t lead = lead_of(trigger);
    trigger->seen += lead;
    return lead;
}

uint64_t trigger_take(struct trigger *trigger, const siginfo_t *info, uint64_t *missed)
{
    *missed = 0;
    if (!trigger->ring)
        return is_from_timer(info) ? advance(trigger) : 0;
    uint64_t overflows = advance(trigger);
    if (!overflows)
        return 0;
    *missed = overflows - 1;
    return trigger->period;
}

bool trigger_skip_overrun(struct trigger *trigger)
{
    return trigger->ring && advance(trigger);
}

uint64_t trigger_skip_blocked(struct trigger *trigger)
{
    if (trigger->ring)
        return lead_of(trigger) > 1 ? advance(trigger) : 0;
    uint64_t period = MAX(trigger->period, timer_resolution());
    return lead_of(trigger) > TIMER_LATENESS * period ? advance(trigger) / period : 0;
}
