#include "capture/cpu_rings.h"

#include <bpf/bpf.h>
#include <errno.h>

#define TYPICAL_SAMPLE_SIZE 400
#define MIN_SAMPLE_RING (512 << 10)
#define MAX_SAMPLE_RING (16 << 20)
#define ALL_SAMPLE_RINGS (256 << 20)
#define TRACKING_RING (1 << 20)
/* Both together fit what any user may lock by default, and each holds its largest record. */
#define SMALLEST_SAMPLE_RING (128 << 10)
#define SMALLEST_TRACKING_RING (32 << 10)

static size_t power_of_two_from(uint64_t least)
{
    size_t size = getpagesize();
    while (size < least)
        size *= 2;
    return size;
}

/* About a second's worth. */
static size_t sample_ring_size(const struct capture_options *options, size_t cpu_count)
{
    if (options->ring_size)
        return power_of_two_from(options->ring_size);
    uint64_t each =
        TYPICAL_SAMPLE_SIZE + (options->unwinder == CAPTURE_COPY ? options->copy_size : 0);
    uint64_t most = MIN(MAX_SAMPLE_RING, ALL_SAMPLE_RINGS / cpu_count);
    return power_of_two_from(
        MAX(MIN(options->needs.samples_per_second * each, most), MIN_SAMPLE_RING));
}

static void close_each(ring_list *list)
{
    vector_each(rings, list) {
        auto_close(&rings->bpf_output);
        ring_close(&rings->samples);
        ring_close(&rings->tracking);
    }
}

/* A mapped file must be opened before it goes. With BPF, a parked stack wakes the tracker for that.
 */
static struct usp_error *open_each(ring_list *list, size_t sample_size, size_t tracking_size,
                                   bool has_bpf)
{
    vector_each(rings, list) {
        TRY(ring_open(&rings->samples, rings->cpu, sample_size, false));
        TRY(ring_open(&rings->tracking, rings->cpu, tracking_size, !has_bpf));
    }
    return NULL;
}

struct usp_error *cpu_rings_open(ring_list *list, const struct cpu_set *cpus,
                                 const struct capture_options *options)
{
    for (unsigned cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpu_set_has(cpus, cpu))
            TRY_ALLOC(vector_push(list, (struct cpu_rings){cpu, .bpf_output = -1}));
    size_t samples = sample_ring_size(options, MAX(list->count, 1));
    size_t tracking = MAX(TRACKING_RING, options->ring_size ? samples / 4 : 0);
    for (;;) {
        AUTO(usp_error) *error =
            open_each(list, samples, tracking, options->unwinder == CAPTURE_KERNEL);
        bool is_too_large = error_number(error) == EPERM || error_number(error) == ENOMEM;
        if (!is_too_large ||
            (samples <= SMALLEST_SAMPLE_RING && tracking == SMALLEST_TRACKING_RING))
            return TAKE(error);
        close_each(list);
        tracking = MAX(tracking / 2, SMALLEST_TRACKING_RING);
        if (samples <= SMALLEST_SAMPLE_RING)
            continue;
        samples /= 2;
        if (options->ring_size && samples == power_of_two_from(options->ring_size) / 2)
            observer_notice(options->observer, "the rings are smaller than -m asks for, since that "
                                               "much memory may not be locked; raise ulimit -l");
    }
}

void cpu_rings_close(ring_list *list)
{
    close_each(list);
    vector_free(list);
}

struct usp_error *cpu_rings_connect(struct cpu_rings *rings, const struct programs *programs)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_type = PERF_SAMPLE_RAW,
        .sample_period = 1,
    };
    AUTO_CLOSE int fd = perf_open(&attr, -1, rings->cpu, 0);
    if (fd < 0)
        return errno == ENODEV ? NULL : error_system(errno, "cannot open a ring for BPF");
    TRY(ring_attach(&rings->samples, fd));
    if (bpf_map_update_elem(programs->rings, &rings->cpu, &fd, BPF_ANY))
        return error_system(errno, "cannot give BPF its ring");
    auto_close(&rings->bpf_output);
    rings->bpf_output = take_fd(&fd);
    return NULL;
}
