#include "record/keeper.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "record/sampling.h"

/* Together they keep the promise that a sample and its names reach the disk within a second. */
#define FLUSH_INTERVAL (800 * NS_PER_MS)
#define NAMING_PATIENCE (100 * NS_PER_MS)
#define ROTATION_PATIENCE (5 * NS_PER_SECOND)
#define TARGET_CHECK_MS 200

struct usp_error *recorder_flush(struct recorder *recorder, uint64_t deadline)
{
    TRY(sampling_flush(recorder));
    TRY(symbolizer_wait(recorder->collector.symbolizer, NAMING_FUNCTIONS, deadline));
    return spool_source_flush(recorder->collector.source);
}

struct settling {
    uint64_t ticket, since;
};

/* A rotated file waits for the lines of its samples, but not for ever. */
static struct usp_error *flush_and_settle(struct recorder *recorder, struct settling *settling)
{
    if (!settling->ticket)
        *settling = (struct settling){hub_unsettled(recorder->hub), clock_now()};
    uint64_t deadline = clock_now() + NAMING_PATIENCE;
    TRY(recorder_flush(recorder, deadline));
    if (!settling->ticket)
        return NULL;
    TRY(symbolizer_wait(recorder->collector.symbolizer, NAMING_EVERYTHING, deadline));
    if (clock_now() >= deadline && deadline < settling->since + ROTATION_PATIENCE)
        return NULL;
    TRY(spool_source_flush(recorder->collector.source));
    hub_settle(recorder->hub, settling->ticket);
    settling->ticket = 0;
    return NULL;
}

static bool targets_ended(struct recorder *recorder)
{
    HOLD(&recorder->mutex);
    return capture_targets_ended(recorder->capture);
}

static struct usp_error *follow_cpus(struct recorder *recorder)
{
    HOLD(&recorder->mutex);
    return capture_follow_cpus(recorder->capture);
}

static struct usp_error *cover_latecomers(struct recorder *recorder)
{
    HOLD(&recorder->mutex);
    return capture_cover_latecomers(recorder->capture);
}

static struct usp_error *keep_until_over(struct recorder *recorder)
{
    struct pollfd watched[] = {
        {recorder->keeper_stop_fd, POLLIN},
        {recorder->capture ? capture_cpu_watch(recorder->capture) : -1, POLLIN},
        {recorder->capture ? capture_latecomer_watch(recorder->capture) : -1, POLLIN}};
    bool ends_with_targets = !recorder->options.is_controlled && !recorder->launch.pid;
    struct settling settling = {0};
    uint64_t next_flush = clock_now() + FLUSH_INTERVAL;
    while (!hub_has_failed(recorder->hub)) {
        uint64_t now = clock_now();
        int timeout = next_flush > now ? (next_flush - now) / NS_PER_MS + 1 : 0;
        poll(watched, ARRAY_SIZE(watched),
             ends_with_targets ? MIN(timeout, TARGET_CHECK_MS) : timeout);
        if (watched[0].revents || (ends_with_targets && targets_ended(recorder)))
            break;
        if (watched[1].revents)
            TRY(follow_cpus(recorder));
        if (watched[2].revents)
            TRY(cover_latecomers(recorder));
        if (clock_now() < next_flush)
            continue;
        next_flush = clock_now() + FLUSH_INTERVAL;
        TRY(flush_and_settle(recorder, &settling));
    }
    return NULL;
}

static void *keep(void *argument)
{
    struct recorder *recorder = argument;
    recorder->failure = keep_until_over(recorder);
    eventfd_write(recorder->done_fd, 1);
    return NULL;
}

struct usp_error *keeper_start(struct recorder *recorder)
{
    if ((recorder->keeper_stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_system(errno, "cannot make an eventfd");
    TRY(thread_start(&recorder->keeper, "usp-keeper", keep, recorder));
    recorder->has_keeper = true;
    return NULL;
}

void keeper_stop(struct recorder *recorder)
{
    if (recorder->has_keeper) {
        eventfd_write(recorder->keeper_stop_fd, 1);
        pthread_join(recorder->keeper, NULL);
    }
    recorder->has_keeper = false;
    auto_close(&recorder->keeper_stop_fd);
}
