#include <malloc.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/io.h"
#include "capture/lane.h"
#include "capture/off_cpu.h"
#include "capture/opening_index.h"
#include "capture/parking_growth.h"
#include "capture/plan.h"
#include "capture/tracker.h"
#include "capture/waits.h"
#include "unwind/table_store.h"

#define DEFAULT_COPY_SIZE (32 << 10)
#define MAX_COPY_SIZE 65528
#define DEFAULT_TABLE_MEMORY (256 << 20)
/* Enough if half of the CPUs park all their samples while the pool's first shard is made. */
#define PARKING_PER_HZ 1024
#define MAX_PARKING_PER_CPU (32 << 20)
#define MIN_DEFAULT_PARKING (8 << 20)
#define MAX_DEFAULT_PARKING (128 << 20)
#define MAX_PARKING (2048ULL << 20)
#define CPUS_PER_LANE 8
#define HURRIED_NICENESS (-10)
#define TRIM_INTERVAL (2 * NS_PER_SECOND)
/* A program that uses the library may have a heap that takes long to trim. */
#define TRIM_PAUSE_FACTOR 1000

uint64_t capture_now(const struct capture *capture)
{
    return clock_now() - capture->clock_offset;
}

void capture_fail(struct capture *capture, struct usp_error *error)
{
    if (!error)
        return;
    HOLD(&capture->failure_mutex);
    error_keep_first(&capture->failure, error);
}

void capture_hurry_thread(void)
{
    setpriority(PRIO_PROCESS, gettid(), HURRIED_NICENESS);
}

struct usp_error *capture_note_loss(struct capture *capture, enum loss_cause cause, uint32_t event,
                                    uint64_t time, uint64_t count)
{
    struct note note = {NOTE_LOSS, time, event, CPU_UNKNOWN, cause, count};
    if (cause == LOSS_RING_FULL || cause == LOSS_QUEUE_FULL)
        capture->may_have_half_waits = true;
    return capture->consumer.note(capture->consumer.context, &note);
}

unsigned capture_lane_count(const struct capture *capture)
{
    return capture->lanes.count;
}

static uint64_t time_namespace_offset(void)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (error_discard(read_file(&text, "/proc/self/timens_offsets")))
        return 0;
    char *end;
    const char *line = buffer_text(&text);
    int64_t seconds = strtoll(line + strcspn(line, " "), &end, 10);
    return seconds * NS_PER_SECOND + strtoull(end, NULL, 10);
}

static struct usp_error *settle_options(struct capture_options *options)
{
    if (options->max_depth > MAX_USER_FRAMES)
        return error_new(USP_ERROR_USAGE, "--max-depth is at most %d", MAX_USER_FRAMES);
    if (options->copy_size > MAX_COPY_SIZE)
        return error_new(USP_ERROR_USAGE, "the kernel copies at most %d bytes of a stack",
                         MAX_COPY_SIZE);
    if (options->parking_size > MAX_PARKING || options->ring_size > MAX_PARKING)
        return error_new(USP_ERROR_USAGE, "--parking and -m are at most 2G");
    uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t per_cpu = MIN(options->needs.samples_per_second * PARKING_PER_HZ, MAX_PARKING_PER_CPU);
    /* A probe or tracepoint in a loop outruns any growth. */
    if (options->needs.probes || options->needs.tracepoints)
        per_cpu = MAX_PARKING_PER_CPU;
    uint64_t parking = MIN(MAX(cpus * per_cpu, MIN_DEFAULT_PARKING), MAX_DEFAULT_PARKING);
    options->max_depth = options->max_depth ?: DEFAULT_MAX_DEPTH;
    options->copy_size =
        ((options->copy_size ?: DEFAULT_COPY_SIZE) + WORD_SIZE - 1) / WORD_SIZE * WORD_SIZE;
    options->parking_size = MAX(options->parking_size ?: parking, PAGE_BYTES);
    options->table_memory = options->table_memory ?: DEFAULT_TABLE_MEMORY;
    options->lane_count = options->lane_count ?: (cpus + CPUS_PER_LANE - 1) / CPUS_PER_LANE;
    return NULL;
}

static struct usp_error *choose_cpus(struct capture *capture, const struct cpu_set *present)
{
    capture->chosen_cpus = *present;
    if (!capture->options.cpus)
        return NULL;
    TRY(cpu_set_parse(capture->options.cpus, &capture->chosen_cpus));
    for (unsigned cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpu_set_has(&capture->chosen_cpus, cpu) && !cpu_set_has(present, cpu))
            return error_new(USP_ERROR_NOT_FOUND, "this machine has no CPU %u; lscpu lists them",
                             cpu);
    return NULL;
}

static struct usp_error *start_programs(struct capture *capture, bool lets_parking_grow)
{
    unsigned cpu_limit = 0;
    vector_each(rings, &capture->rings)
        cpu_limit = rings->cpu + 1;
    struct programs *programs;
    TRY(programs_load(&capture->options, cpu_limit, &programs));
    capture->programs = programs;
    for (size_t i = 0; i < ARRAY_SIZE(capture->chosen_cpus.words); i++)
        capture->programs->settings->cpus[i] = capture->chosen_cpus.words[i];
    vector_each(rings, &capture->rings)
        TRY(cpu_rings_connect(rings, capture->programs));
    return lets_parking_grow ? parking_growth_start(capture->programs, &capture->parking_growth)
                             : NULL;
}

static struct usp_error *start_threads(struct capture *capture)
{
    size_t rings = capture->rings.count, lanes = MIN(capture->options.lane_count, rings);
    TRY_ALLOC(vector_resize(&capture->lanes, lanes));
    for (size_t i = 0; i < lanes; i++) {
        size_t first = i * rings / lanes, end = (i + 1) * rings / lanes;
        TRY(lane_new(capture, i, first, end - first, &capture->lanes.items[i]));
    }
    TRY(tracker_new(capture, &capture->tracker));
    vector_each(lane, &capture->lanes)
        TRY(lane_start(*lane));
    return NULL;
}

static struct usp_error *add_kernel(struct capture *capture)
{
    struct mapped_binary kernel = {.is_new = true};
    TRY(binary_set_add(capture->binaries,
                       &(struct binary_info){.kind = BINARY_KERNEL, .path = "[kernel]"},
                       &kernel.info));
    capture->kernel_binary = kernel.info->id;
    TRY(capture->consumer.binary(capture->consumer.context, NULL, &kernel));
    return capture->programs ? programs_announce(capture->programs, &capture->consumer) : NULL;
}

/* Each thread takes a descriptor for each CPU and event. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

struct usp_error *capture_new(const struct capture_options *options, struct binary_set *binaries,
                              const struct capture_consumer *consumer, struct capture **result)
{
    AUTO(capture) *capture = malloc(sizeof(*capture));
    TRY_ALLOC(capture);
    *capture = (struct capture){
        *options,
        *consumer,
        binaries,
        .clock_offset = time_namespace_offset(),
        .cpu_watch = -1,
        .flush_mutex = PTHREAD_MUTEX_INITIALIZER,
        .next_trim = clock_now() + TRIM_INTERVAL,
        .failure_mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    struct cpu_set present;
    TRY(settle_options(&capture->options));
    TRY(cpu_set_read("present", &present));
    TRY(choose_cpus(capture, &present));
    allow_many_descriptors();
    capture->cpu_watch = cpu_watch_open();
    TRY(cpu_rings_open(&capture->rings, &present, &capture->options));
    if (options->unwinder == CAPTURE_KERNEL)
        TRY(start_programs(capture, !options->parking_size));
    else
        TRY_ALLOC(capture->tables = table_store_new(binaries));
    TRY_ALLOC(capture->openings = opening_index_new());
    TRY_ALLOC(capture->waits = wait_table_new());
    TRY(plan_new(capture, &capture->plan));
    TRY(add_kernel(capture));
    TRY(start_threads(capture));
    *result = TAKE(capture);
    return NULL;
}

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    plan_free(capture->plan);
    tracker_stop(capture->tracker);
    vector_each(lane, &capture->lanes)
        lane_stop(*lane);
    tracker_free(capture->tracker);
    vector_each(lane, &capture->lanes)
        lane_free(*lane);
    vector_free(&capture->lanes);
    for (unsigned id = 0; id < capture->event_count; id++)
        live_event_free(capture->events[id]);
    wait_table_free(capture->waits);
    opening_index_free(capture->openings);
    table_store_free(capture->tables);
    parking_growth_free(capture->parking_growth);
    programs_free(capture->programs);
    cpu_rings_close(&capture->rings);
    auto_close(&capture->cpu_watch);
    usp_error_free(capture->failure);
    free(capture);
}

static struct usp_error *note_kernel_losses(struct capture *capture)
{
    /* A ring overflows when its reader waits for the encoder, and the cure is then another. */
    bool was_behind = false;
    vector_each(lane, &capture->lanes)
        was_behind |= lane_was_behind(*lane);
    const enum loss_cause causes[KERNEL_LOSS_COUNT] = {
        [KERNEL_LOSS_RING_FULL] = was_behind ? LOSS_QUEUE_FULL : LOSS_RING_FULL,
        [KERNEL_LOSS_NESTED] = LOSS_NESTED,
        [KERNEL_LOSS_PARKING_FULL] = LOSS_PARKING_FULL,
    };
    uint64_t now = capture_now(capture);
    for (unsigned id = 0; id < capture->event_count; id++) {
        volatile struct event_state *state = &capture->programs->events[id];
        uint64_t time = __atomic_exchange_n(&state->first_loss_time, 0, __ATOMIC_SEQ_CST) ?: now;
        for (unsigned kind = 0; kind < KERNEL_LOSS_COUNT; kind++) {
            uint64_t count = state->lost[kind] - capture->losses_noted[id][kind];
            capture->losses_noted[id][kind] += count;
            if (count)
                TRY(capture_note_loss(capture, causes[kind], id, time, count));
        }
    }
    uint64_t missed = programs_missed_hits(capture->programs) - capture->misses_noted;
    capture->misses_noted += missed;
    return missed ? capture_note_loss(capture, LOSS_NESTED, NOTE_ANY_EVENT, now, missed) : NULL;
}

/* The heap would stay as large as any stall or burst made it. */
static void give_memory_back(struct capture *capture)
{
    tracker_shrink(capture->tracker);
    uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    malloc_trim(0);
    uint64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
    capture->next_trim = clock_now() + MAX(TRIM_INTERVAL, TRIM_PAUSE_FACTOR * cost);
}

static struct usp_error *first_failure(struct capture *capture)
{
    HOLD(&capture->failure_mutex);
    return capture->failure ? error_copy(capture->failure) : NULL;
}

struct usp_error *capture_flush(struct capture *capture)
{
    HOLD(&capture->flush_mutex);
    vector_each(lane, &capture->lanes)
        lane_ask_flush(*lane);
    vector_each(lane, &capture->lanes)
        lane_await_flush(*lane);
    if (capture->programs) {
        TRY(note_kernel_losses(capture));
        off_cpu_sweep(capture);
    }
    if (clock_now() >= capture->next_trim)
        give_memory_back(capture);
    return first_failure(capture);
}

/* A ring reports what it turned away only with its next record, which may never come. */
static struct usp_error *note_last_losses(struct capture *capture)
{
    uint64_t lost = capture->lost_by_closed, noted = capture->lost_by_rings;
    vector_each(attachment, &capture->plan->attachments)
        lost += attachment_lost(*attachment);
    if (lost <= noted)
        return NULL;
    capture->lost_by_rings = lost;
    return capture_note_loss(capture, LOSS_RING_FULL, NOTE_ANY_EVENT, capture_now(capture),
                             lost - noted);
}

struct usp_error *capture_stop(struct capture *capture)
{
    capture_abort(capture);
    TRY(capture_set_paused(capture, true));
    TRY(capture_prepare(capture));
    TRY(capture_commit(capture));
    TRY(capture_flush(capture));
    return note_last_losses(capture);
}

int capture_cpu_watch(const struct capture *capture)
{
    return capture->cpu_watch;
}
