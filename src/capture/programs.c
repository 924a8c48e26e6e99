#include "capture/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/thread.h"
#include "capture/kernel_support.h"
#include "capture/kernel_types.h"

#define NESTING_SLOTS 6
#define MAX_THREADS 65536

extern const unsigned char embedded_bpf[];
extern const unsigned long embedded_bpf_size;

static const char *const program_names[PROGRAM_COUNT] = {
    [ON_COUNTER] = "on_counter",
    [ON_PROBE] = "on_probe",
    [ON_TRACEPOINT] = "on_tracepoint",
    [ON_SWITCH] = "on_switch",
    [ON_WAITING_TASK] = "on_waiting_task",
    [ON_MAPPING] = "on_mapping",
    [ON_FORK] = "on_fork",
    [ON_EXIT] = "on_exit",
    [RESUME] = "resume",
    [PUBLISH] = "publish",
    [IDENTIFY] = "identify",
};

static const char *const hooked_tracepoints[PROGRAM_COUNT] = {
    [ON_SWITCH] = "sched_switch",
    [ON_MAPPING] = "mmap_lock_released",
    [ON_FORK] = "sched_process_fork",
    [ON_EXIT] = "sched_process_exit",
};

/* libbpf has one log for the whole process, and would print it. */
static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct buffer libbpf_log;

PRINTF_LIKE(2, 0)
static int keep_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_WARN)
        buffer_vprintf(&libbpf_log, format, arguments);
    return 0;
}

/* The verifier gives its verdict in its last lines. */
static struct usp_error *explain_load_failure(int number)
{
    const char *log = buffer_text(&libbpf_log), *verdict = strstr(log, "\nprocessed ");
    if (!verdict && number == EPERM)
        return error_new(USP_ERROR_PERMISSION,
                         "the kernel forbids BPF here; in a container, start it with --cap-add BPF "
                         "--cap-add PERFMON, or use --unwind copy");
    if (number == ENOMEM)
        return error_system(number, "cannot create the BPF maps (lower --parking)");
    const char *end = verdict ? verdict : log + strcspn(log, "\n"), *start = end;
    for (unsigned lines = 0; start > log && (start[-1] != '\n' || ++lines < 3);)
        start--;
    return error_new(
        USP_ERROR_UNSUPPORTED,
        "this kernel refused the BPF programs, which need Linux 6.1 or later; update it, "
        "or use --unwind copy (%s: %.*s)",
        strerror(number), (int)(end - start), start);
}

static bool is_needed(enum program_id id, const struct capture_needs *needs)
{
    switch (id) {
    case ON_PROBE:
        return needs->probes;
    case ON_TRACEPOINT:
        return needs->tracepoints;
    case ON_FORK:
    case ON_EXIT:
        return needs->probes || needs->tracepoints;
    case ON_SWITCH:
        return needs->off_cpu;
    case ON_WAITING_TASK:
        return needs->off_cpu && needs->attaches;
    default:
        return true;
    }
}

static struct bpf_map *map_named(const struct programs *programs, const char *name)
{
    return bpf_object__find_map_by_name(programs->object, name);
}

static int map_fd(const struct programs *programs, const char *name)
{
    return bpf_map__fd(map_named(programs, name));
}

static struct settings plan_settings(const struct capture_options *options, unsigned cpu_limit)
{
    bool nests = options->needs.probes || options->needs.tracepoints;
    struct settings settings = {
        .max_depth = options->max_depth,
        .slots_per_cpu = 1 + (nests ? NESTING_SLOTS : 0),
        .parking_pages = options->parking_size / PAGE_BYTES,
        .first_parking_pages = options->parking_size / PAGE_BYTES,
        .may_double = options->needs.attaches,
    };
    settings.spare_slot = cpu_limit * settings.slots_per_cpu;
    return settings;
}

/* A parked stack takes two pages or more, and the pool may grow. */
static uint32_t notice_ring_size(const struct settings *settings)
{
    uint64_t stacks = (settings->parking_pages + MAX_PARKING_SHARDS * PARKING_SHARD_PAGES) / 2;
    uint32_t size = PAGE_BYTES;
    while (size <= stacks * (BPF_RINGBUF_HDR_SZ + sizeof(struct notice)))
        size *= 2;
    return size;
}

static void size_maps(struct programs *programs, const struct capture_needs *needs,
                      const struct settings *settings, unsigned cpu_limit)
{
    const struct {
        const char *name;
        uint32_t entries;
    } sizes[] = {
        {"scratch", settings->spare_slot + 1 + is_needed(ON_WAITING_TASK, needs)},
        {"parking", settings->parking_pages},
        {"parking_claims", settings->parking_pages + MAX_PARKING_SHARDS * PARKING_SHARD_PAGES},
        {"rings", cpu_limit},
        {"notices", notice_ring_size(settings)},
        {"rivals", needs->attaches ? 8192 + 256 * cpu_limit : 1},
        {"targets", is_needed(ON_FORK, needs) ? MAX_THREADS : 1},
        {"blocked", needs->off_cpu ? MAX_THREADS : 1},
    };
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        bpf_map__set_max_entries(map_named(programs, sizes[i].name), sizes[i].entries);
}

static struct usp_error *open_and_load(struct programs *programs, const struct capture_needs *needs,
                                       const struct settings *settings, unsigned cpu_limit)
{
    /* For the iterator, libbpf reads all of the kernel's types in any case. */
    AUTO_CLOSE int types = is_needed(ON_WAITING_TASK, needs)
                               ? -1
                               : kernel_types_open((struct bytes){embedded_bpf, embedded_bpf_size});
    char types_path[48];
    snprintf(types_path, sizeof(types_path), "/proc/thread-self/fd/%d", types);
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .object_name = "unspool",
                .btf_custom_path = types < 0 ? NULL : types_path);
    programs->object = bpf_object__open_mem(embedded_bpf, embedded_bpf_size, &open_options);
    if (!programs->object)
        return explain_load_failure(errno);
    struct bpf_program *found[PROGRAM_COUNT];
    for (unsigned id = 0; id < PROGRAM_COUNT; id++) {
        found[id] = bpf_object__find_program_by_name(programs->object, program_names[id]);
        bpf_program__set_autoload(found[id], is_needed(id, needs));
    }
    size_maps(programs, needs, settings, cpu_limit);
    if (bpf_object__load(programs->object))
        return explain_load_failure(errno);
    for (unsigned id = 0; id < PROGRAM_COUNT; id++)
        programs->fds[id] = is_needed(id, needs) ? bpf_program__fd(found[id]) : -1;
    return NULL;
}

/* For a bug report: the verifier's whole account is too long for a message. */
static void save_log(void)
{
    const char *path = secure_getenv("UNSPOOL_BPF_LOG");
    AUTO_FCLOSE FILE *file = path ? fopen(path, "we") : NULL;
    if (file)
        fputs(buffer_text(&libbpf_log), file);
}

static struct usp_error *load_quietly(struct programs *programs, const struct capture_needs *needs,
                                      const struct settings *settings, unsigned cpu_limit)
{
    HOLD(&log_mutex);
    libbpf_print_fn_t former = libbpf_set_print(keep_log);
    struct usp_error *error = open_and_load(programs, needs, settings, cpu_limit);
    libbpf_set_print(former);
    if (error)
        save_log();
    buffer_free(&libbpf_log);
    return error;
}

#define EVENTS_SIZE (MAX_LIVE_EVENTS * sizeof(struct event_state))
#define FIRST_SHARD_SIZE (FIRST_SHARD_BLOCKS * sizeof(struct block))

static void *share(const struct programs *programs, const char *name, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd(programs, name), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void unshare_memory(const volatile void *memory, size_t size)
{
    if (memory)
        munmap((void *)memory, size);
}

struct usp_error *programs_load(const struct capture_options *options, unsigned cpu_limit,
                                struct programs **result)
{
    TRY(check_kernel_unwinding());
    AUTO(programs) *programs = calloc(1, sizeof(*programs));
    TRY_ALLOC(programs);
    memset(programs->links, -1, sizeof(programs->links));
    struct settings settings = plan_settings(options, cpu_limit);
    TRY(load_quietly(programs, &options->needs, &settings, cpu_limit));
    programs->rings = map_fd(programs, "rings");
    programs->notices = map_fd(programs, "notices");
    programs->processes = map_fd(programs, "processes");
    programs->tables = map_fd(programs, "tables");
    programs->shards = map_fd(programs, "shards");
    programs->targets = map_fd(programs, "targets");
    programs->cgroups = map_fd(programs, "cgroups");
    programs->parking_shards = map_fd(programs, "parking_shards");
    programs->parking_alarms = map_fd(programs, "parking_alarms");
    programs->blocked = map_fd(programs, "blocked");
    if (!(programs->settings = share(programs, ".bss", sizeof(settings))) ||
        !(programs->events = share(programs, "events", EVENTS_SIZE)) ||
        !(programs->finished = share(programs, "finished", sizeof(struct record))) ||
        !(programs->first_shard = share(programs, "first_shard", FIRST_SHARD_SIZE)))
        return error_system(errno, "cannot map a BPF map");
    *programs->settings = settings;
    uint32_t unused;
    TRY(programs_run(programs, IDENTIFY, (uint64_t[3]){0}, &unused));
    TRY(programs_hook(programs, ON_MAPPING));
    *result = TAKE(programs);
    return NULL;
}

void programs_free(struct programs *programs)
{
    if (!programs)
        return;
    for (unsigned id = 0; id < PROGRAM_COUNT; id++)
        programs_unhook(programs, id);
    relays_free(&programs->relays);
    unshare_memory(programs->settings, sizeof(struct settings));
    unshare_memory(programs->events, EVENTS_SIZE);
    unshare_memory(programs->finished, sizeof(struct record));
    unshare_memory(programs->first_shard, FIRST_SHARD_SIZE);
    bpf_object__close(programs->object);
    free(programs);
}

struct usp_error *programs_hook(struct programs *programs, enum program_id id)
{
    if (programs->links[id] >= 0)
        return NULL;
    int link = bpf_raw_tracepoint_open(hooked_tracepoints[id], programs->fds[id]);
    if (link < 0)
        return error_system(errno, "cannot attach to the tracepoint %s (try --unwind copy)",
                            hooked_tracepoints[id]);
    programs->links[id] = link;
    return NULL;
}

void programs_unhook(struct programs *programs, enum program_id id)
{
    auto_close(&programs->links[id]);
}

struct usp_error *programs_run(const struct programs *programs, enum program_id id,
                               const uint64_t arguments[3], uint32_t *result)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = 3 * sizeof(*arguments));
    if (bpf_prog_test_run_opts(programs->fds[id], &run))
        return error_system(errno, "cannot run the BPF program %s", program_names[id]);
    *result = run.retval;
    return NULL;
}

struct usp_error *programs_visit_thread(const struct programs *programs, int32_t tid)
{
    union bpf_iter_link_info only = {.task.tid = tid};
    LIBBPF_OPTS(bpf_link_create_opts, link_options, .iter_info = &only,
                .iter_info_len = sizeof(only));
    AUTO_CLOSE int link =
        bpf_link_create(programs->fds[ON_WAITING_TASK], 0, BPF_TRACE_ITER, &link_options);
    AUTO_CLOSE int iterator = link < 0 ? -1 : bpf_iter_create(link);
    char nothing;
    if (iterator < 0 || read(iterator, &nothing, sizeof(nothing)) < 0)
        return error_system(errno, "cannot look at the waiting thread %d", tid);
    return NULL;
}

static uint64_t misses_of(int program)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    return program < 0 || bpf_obj_get_info_by_fd(program, &info, &size) ? 0 : info.recursion_misses;
}

uint64_t programs_missed_hits(const struct programs *programs)
{
    uint64_t total = misses_of(programs->fds[ON_PROBE]) + misses_of(programs->fds[ON_TRACEPOINT]) +
                     misses_of(programs->fds[ON_SWITCH]);
    for (unsigned i = 0; i < programs->relays.count; i++)
        total += misses_of(programs->relays.fds[i]);
    return total;
}

struct usp_error *programs_announce(const struct programs *programs,
                                    const struct capture_consumer *consumer)
{
    enum {
        MAX_FUNCTIONS = 256
    };
    for (unsigned id = 0; id < PROGRAM_COUNT; id++) {
        uint64_t addresses[MAX_FUNCTIONS] = {0};
        uint32_t sizes[MAX_FUNCTIONS] = {0}, size = sizeof(struct bpf_prog_info);
        struct bpf_prog_info info = {.nr_jited_ksyms = MAX_FUNCTIONS,
                                     .nr_jited_func_lens = MAX_FUNCTIONS,
                                     .jited_ksyms = (uintptr_t)addresses,
                                     .jited_func_lens = (uintptr_t)sizes};
        if (programs->fds[id] < 0 || bpf_obj_get_info_by_fd(programs->fds[id], &info, &size))
            continue;
        char name[64];
        snprintf(name, sizeof(name), "bpf_prog_unspool_%s", program_names[id]);
        for (size_t i = 0; i < MAX_FUNCTIONS && addresses[i]; i++)
            TRY(consumer->kernel_symbol(consumer->context, addresses[i], sizes[i], name));
    }
    return NULL;
}

struct usp_error *programs_list_keys(int map, key_list *keys)
{
    /* A batch takes whole buckets. Going key by key would start over whenever one is deleted. */
    enum {
        BATCH = 1024,
        LARGEST_VALUE = 32
    };
    AUTO_FREE void *values = calloc(BATCH, LARGEST_VALUE);
    TRY_ALLOC(values);
    uint32_t position;
    for (bool is_first = true;; is_first = false) {
        uint32_t count = BATCH;
        TRY_ALLOC(vector_reserve(keys, keys->count + count));
        int result = bpf_map_lookup_batch(map, is_first ? NULL : &position, &position,
                                          keys->items + keys->count, values, &count, NULL);
        if (result && errno != ENOENT)
            return error_system(errno, "cannot read a BPF map");
        keys->count += count;
        if (result)
            return NULL;
    }
}
