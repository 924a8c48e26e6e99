#include "capture/parking_growth.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "capture/state.h"

/* A shard takes a while to make, so the pool is watched once only this share of it is in use. */
#define FIRST_ALARM_SHARE 8
#define ALARM_SHARE 4
/* Zeroing a shard can take this long in a virtual machine, and so is not done without need. */
#define SHARD_TIME (50 * NS_PER_MS)
#define WATCH_MS 2

struct parking_growth {
    struct programs *programs;
    struct ring_buffer *alarms;
    int stop_fd;
    pthread_t thread;
    bool is_started;
};

static bool add_shard(struct programs *programs, uint32_t index)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_WRONLY | BPF_F_INNER_MAP);
    AUTO_CLOSE int shard = bpf_map_create(BPF_MAP_TYPE_ARRAY, "parking", sizeof(uint32_t),
                                          PAGE_BYTES, PARKING_SHARD_PAGES, &options);
    return shard >= 0 && !bpf_map_update_elem(programs->parking_shards, &index, &shard, BPF_ANY);
}

static int ignore_alarm(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

/* False if the recorder is stopping. */
static bool pause_for(const struct parking_growth *growth, int fd, int milliseconds)
{
    struct pollfd watched[] = {{growth->stop_fd, POLLIN}, {fd, POLLIN}};
    TEMP_FAILURE_RETRY(poll(watched, ARRAY_SIZE(watched), milliseconds));
    return !watched[0].revents;
}

/* Waits until the pool is half full, or fills so fast that a shard must be started now. */
static bool await_shortage(const struct parking_growth *growth, uint32_t pages, uint32_t alarm)
{
    volatile struct settings *settings = growth->programs->settings;
    for (;;) {
        uint64_t before = settings->parked_pages, since = clock_now();
        bool is_calm = before <= alarm;
        if (is_calm) {
            ring_buffer__consume(growth->alarms);
            settings->parking_alarm = alarm;
        }
        if (!(is_calm ? pause_for(growth, growth->programs->parking_alarms, -1)
                      : pause_for(growth, -1, WATCH_MS)))
            return false;
        uint64_t used = settings->parked_pages, gained = used - MIN(before, used);
        if (used > pages / 2 || gained * SHARD_TIME > (pages - used) * (clock_now() - since))
            return true;
    }
}

/* Without memory the pool stays as it is, and stacks that find it full say so. */
static void *grow(void *argument)
{
    struct parking_growth *growth = argument;
    capture_hurry_thread();
    for (uint32_t index = 0; index < MAX_PARKING_SHARDS; index++) {
        uint32_t pages =
            growth->programs->settings->first_parking_pages + index * PARKING_SHARD_PAGES;
        if (!await_shortage(growth, pages, pages / (index ? ALARM_SHARE : FIRST_ALARM_SHARE)) ||
            !add_shard(growth->programs, index))
            break;
    }
    return NULL;
}

struct usp_error *parking_growth_start(struct programs *programs, struct parking_growth **result)
{
    struct parking_growth *growth = *result = malloc(sizeof(*growth));
    TRY_ALLOC(growth);
    *growth = (struct parking_growth){programs, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    if (growth->stop_fd < 0 ||
        !(growth->alarms = ring_buffer__new(programs->parking_alarms, ignore_alarm, NULL, NULL)))
        return error_system(errno, "cannot watch the pool of parked stacks");
    TRY(thread_start(&growth->thread, "usp-parking", grow, growth));
    growth->is_started = true;
    return NULL;
}

void parking_growth_free(struct parking_growth *growth)
{
    if (!growth)
        return;
    if (growth->is_started) {
        eventfd_write(growth->stop_fd, 1);
        pthread_join(growth->thread, NULL);
    }
    ring_buffer__free(growth->alarms);
    auto_close(&growth->stop_fd);
    free(growth);
}
