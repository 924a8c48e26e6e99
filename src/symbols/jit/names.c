#include "symbols/jit/names.h"

#include "base/thread.h"
#include "base/vector.h"
#include "symbols/jit/log.h"
#include "symbols/jit/origin.h"
#include "symbols/policy.h"
#include "symbols/sent_symbols.h"

/* What a thread with samples in hand will read itself: about a millisecond's worth. */
#define SHORT_READ (256 << 10)
#define READ_STEP (8 << 20)
#define SEARCH_INTERVAL NS_PER_SECOND
#define IDLE_LIMIT (60 * NS_PER_SECOND)
#define MAX_OPEN_PROCESSES 128
#define MAX_UNNAMED (1 << 18)

struct jit_process {
    uint32_t binary;
    struct jit_origin origin;
    struct jit_log *logs[JIT_KIND_COUNT];
    bool is_sampled;
    bool is_being_read; /* without the lock, so others must leave its logs alone */
    bool has_complained;
    uint64_t used_at, searched_at, polled_at;
    VECTOR(uint64_t) unnamed;
    uint64_t records_tried; /* for those */
};

struct jit_names {
    struct binary_set *binaries;
    const struct observer *observer;
    const atomic_bool *stop;
    uint64_t watched_since; /* 0 unless it is live */
    atomic_bool is_insisting;
    struct sent_symbols sent;

    pthread_mutex_t lock; /* guards the rest */
    struct jit_places places;
    struct map processes;   /* by binary */
    struct map early_dumps; /* paths by pid, for processes that have made no code yet */
};

struct jit_names *jit_names_new(struct binary_set *binaries, struct symbol_sink sink,
                                const struct observer *observer, const atomic_bool *stop)
{
    const struct binary_set_options *options = binary_set_options(binaries);
    struct jit_names *names = malloc(sizeof(*names));
    if (!names)
        return NULL;
    *names = (struct jit_names){binaries,       observer,
                                stop,           options->is_live ? clock_now() : 0,
                                .sent = {sink}, .lock = PTHREAD_MUTEX_INITIALIZER};
    jit_places_init(&names->places, options);
    return names;
}

static void close_logs(struct jit_process *process)
{
    for (int kind = 0; kind < JIT_KIND_COUNT; kind++)
        jit_log_free(TAKE(process->logs[kind]));
    process->searched_at = process->records_tried = 0;
}

static void free_process(struct jit_process *process)
{
    close_logs(process);
    vector_free(&process->unnamed);
    free(process->origin.dump_path);
    free(process);
}

void jit_names_free(struct jit_names *names)
{
    if (!names)
        return;
    map_each(entry, &names->processes)
        free_process(entry->pointer);
    map_each(entry, &names->early_dumps)
        free(entry->pointer);
    map_free(&names->processes);
    map_free(&names->early_dumps);
    jit_places_free(&names->places);
    sent_symbols_free(&names->sent);
    free(names);
}

/* The log that versions come from, or NULL. */
static struct jit_log *main_log(const struct jit_process *process)
{
    return process->logs[JIT_DUMP] ?: process->logs[JIT_PERF_MAP];
}

static void make_room(struct jit_names *names, const struct jit_process *spared)
{
    struct jit_process *oldest = NULL;
    size_t open = 0;
    map_each(entry, &names->processes) {
        struct jit_process *process = entry->pointer;
        if (!main_log(process) || process->is_being_read || process == spared)
            continue;
        open++;
        oldest = oldest && oldest->used_at <= process->used_at ? oldest : process;
    }
    if (open >= MAX_OPEN_PROCESSES) {
        close_logs(oldest);
        oldest->is_sampled = false;
    }
}

static void complain(struct jit_names *names, struct jit_process *process, const char *text)
{
    if (!process->has_complained)
        observer_notice(names->observer, "%s", text);
    process->has_complained = true;
}

/* Opens the file if it is new, or if another has taken its place. */
static struct usp_error *open_log(struct jit_names *names, struct jit_process *process,
                                  enum jit_kind kind)
{
    struct jit_refusal refusal = {""};
    struct jit_log **log = &process->logs[kind];
    AUTO_CLOSE int fd = jit_origin_open(&process->origin, &names->places, kind, &refusal);
    if (fd < 0 && refusal.text[0])
        complain(names, process, refusal.text);
    if (fd < 0 || (*log && jit_log_is_file(*log, fd)))
        return NULL;
    make_room(names, process);
    jit_log_free(*log);
    process->polled_at = process->records_tried = 0;
    TRY_ALLOC(*log = jit_log_new(take_fd(&fd), kind, names->watched_since));
    return NULL;
}

static struct usp_error *search(struct jit_names *names, struct jit_process *process)
{
    process->searched_at = clock_now();
    if (!process->logs[JIT_DUMP])
        TRY(open_log(names, process, JIT_DUMP));
    return open_log(names, process, JIT_PERF_MAP);
}

static struct usp_error *add_process(struct jit_names *names, const struct mapped_file *mapped,
                                     uint32_t binary, struct jit_process **added)
{
    AUTO_FREE struct jit_process *process = calloc(1, sizeof(*process));
    TRY_ALLOC(process && map_put_pointer(&names->processes, binary, process));
    process->binary = binary;
    process->used_at = clock_now();
    jit_origin_init(&process->origin, &names->places, mapped);
    process->origin.dump_path = map_get_pointer(&names->early_dumps, (uint32_t)mapped->pid);
    map_remove(&names->early_dumps, (uint32_t)mapped->pid);
    *added = TAKE(process);
    return NULL;
}

static struct usp_error *note_dump(struct jit_names *names, const struct mapped_file *mapped,
                                   struct jit_process *process)
{
    struct map_entry *early =
        process ? NULL : map_insert(&names->early_dumps, (uint32_t)mapped->pid, NULL);
    TRY_ALLOC(process || early);
    char **path = process ? &process->origin.dump_path : (char **)&early->pointer;
    free(*path);
    TRY_ALLOC(*path = strdup(mapped->path));
    return NULL;
}

struct usp_error *jit_names_saw_mapping(struct jit_names *names, const struct mapped_file *mapped,
                                        const struct binary_info *binary)
{
    bool is_dump = is_jitdump_path(mapped->path);
    if (!is_dump && binary->kind != BINARY_JIT)
        return NULL;
    uint32_t id = is_dump ? binary_set_jit_of(names->binaries, mapped->pid) : binary->id;
    HOLD(&names->lock);
    struct jit_process *process = map_get_pointer(&names->processes, id);
    if (is_dump)
        TRY(note_dump(names, mapped, process));
    else if (process)
        return NULL;
    else
        TRY(add_process(names, mapped, id, &process));
    if (!process || process->logs[JIT_DUMP] || process->is_being_read)
        return NULL;
    process->searched_at = 0;
    /* At once, while the process can still lead to it. */
    return names->watched_since ? open_log(names, process, JIT_DUMP) : NULL;
}

/* Reads what is new, unless that is too much for one who holds the lock. */
static struct usp_error *poll_logs(struct jit_names *names, struct jit_process *process,
                                   bool is_final, bool *is_behind)
{
    *is_behind = false;
    process->polled_at = clock_now();
    for (int kind = 0; kind < JIT_KIND_COUNT; kind++) {
        struct jit_log *log = process->logs[kind];
        if (log && jit_log_backlog(log) > SHORT_READ && names->watched_since)
            *is_behind = true;
        else if (log)
            TRY(jit_log_advance(log, UINT64_MAX, is_final));
    }
    return NULL;
}

static struct usp_error *find_offset(struct jit_names *names, struct jit_process *process,
                                     uint64_t time, uint64_t *offset)
{
    bool is_live = names->watched_since, is_behind;
    process->is_sampled = true;
    if (!process->searched_at)
        TRY(search(names, process));
    if (!main_log(process))
        return NULL;
    if (!process->polled_at || (is_live && time > process->polled_at))
        TRY(poll_logs(names, process, !is_live, &is_behind));
    process->used_at = MAX(process->used_at, is_live ? time : clock_now());
    return jit_log_offset(main_log(process), *offset, time, offset);
}

uint64_t jit_names_offset(struct jit_names *names, uint32_t binary, uint64_t address, uint64_t time)
{
    HOLD(&names->lock);
    struct jit_process *process = map_get_pointer(&names->processes, binary);
    /* Without memory the frame has no version, and the naming thread reports the lack. */
    if (process && !process->is_being_read)
        error_discard(find_offset(names, process, time, &address));
    return address;
}

void jit_names_insist(struct jit_names *names)
{
    names->is_insisting = true;
}

static bool has_ended(struct jit_names *names, const struct jit_process *process)
{
    return !names->watched_since ||
           binary_set_jit_of(names->binaries, process->origin.pid) != process->binary;
}

static struct usp_error *read_at_length(struct jit_names *names, struct jit_log *log, bool is_final)
{
    /* A file that grows as fast as we read must not keep us for ever. */
    for (uint64_t left = log ? jit_log_backlog(log) : 0; left && !*names->stop;
         left -= MIN(left, READ_STEP))
        TRY(jit_log_advance(log, READ_STEP, is_final));
    return NULL;
}

static struct usp_error *catch_up(struct jit_names *names, struct jit_process *process,
                                  bool searches)
{
    bool is_final = has_ended(names, process);
    {
        HOLD(&names->lock);
        if (searches || !process->searched_at)
            TRY(search(names, process));
        bool is_behind;
        TRY(poll_logs(names, process, is_final, &is_behind));
        if (!(process->is_being_read = is_behind))
            return NULL;
    }
    struct usp_error *error = read_at_length(names, process->logs[JIT_DUMP], is_final)
                                  ?: read_at_length(names, process->logs[JIT_PERF_MAP], is_final);
    HOLD(&names->lock);
    process->is_being_read = false;
    return error;
}

static struct usp_error *name_offset(struct jit_names *names, struct jit_process *process,
                                     uint64_t offset)
{
    HOLD(&names->lock);
    struct function_symbol function = {process->binary};
    for (int kind = 0; kind < JIT_KIND_COUNT && !function.size; kind++)
        if (process->logs[kind])
            TRY(jit_log_find(process->logs[kind], offset, &function));
    if (function.size)
        return send_function(&names->sent, &function);
    TRY_ALLOC(process->unnamed.count >= MAX_UNNAMED || vector_push(&process->unnamed, offset));
    return NULL;
}

static struct usp_error *describe(struct jit_names *names, struct jit_process *process)
{
    HOLD(&names->lock);
    struct jit_log *dump = process->logs[JIT_DUMP], *map = process->logs[JIT_PERF_MAP];
    if ((dump && jit_log_is_full(dump)) || (map && jit_log_is_full(map)))
        complain(names, process, "a perf map or jitdump is too large to read to its end");
    return send_provenance(&names->sent, process->binary,
                           dump  ? "jitdump"
                           : map ? "perf map"
                           : process->has_complained
                               ? NO_NAMES "its perf map or jitdump was refused"
                               : NO_NAMES "the process wrote no perf map or jitdump");
}

struct usp_error *jit_names_name(struct jit_names *names, uint32_t binary, const uint64_t *offsets,
                                 size_t count)
{
    struct jit_process *process;
    {
        HOLD(&names->lock);
        process = map_get_pointer(&names->processes, binary);
        if (!process)
            return NULL;
        process->is_sampled = true;
        process->used_at = clock_now();
    }
    TRY(catch_up(names, process, false));
    for (size_t i = 0; i < count; i++)
        TRY(name_offset(names, process, offsets[i]));
    return describe(names, process);
}

static bool has_new_records(struct jit_names *names, struct jit_process *process)
{
    HOLD(&names->lock);
    uint64_t records = 0, tried = process->records_tried;
    for (int kind = 0; kind < JIT_KIND_COUNT; kind++)
        records += process->logs[kind] ? jit_log_record_count(process->logs[kind]) : 0;
    process->records_tried = records;
    return records != tried;
}

static struct usp_error *refresh_process(struct jit_names *names, struct jit_process *process,
                                         bool retries)
{
    TRY(catch_up(names, process, retries));
    if (!retries || !has_new_records(names, process))
        return NULL;
    CLEANUP(vector_free) __auto_type offsets = process->unnamed;
    process->unnamed = (typeof(offsets)){0};
    for (size_t i = 0; i < offsets.count && !*names->stop; i++)
        TRY(name_offset(names, process, offsets.items[i]));
    return describe(names, process);
}

struct usp_error *jit_names_refresh(struct jit_names *names)
{
    if (!names->watched_since)
        return NULL;
    bool is_insisting = atomic_exchange(&names->is_insisting, false);
    struct visit {
        struct jit_process *process;
        bool retries, is_idle;
    };
    AUTO_VECTOR(struct visit) visits = {0};
    {
        HOLD(&names->lock);
        uint64_t now = clock_now();
        map_each(entry, &names->processes) {
            struct jit_process *process = entry->pointer;
            bool is_due = is_insisting || now > process->searched_at + SEARCH_INTERVAL;
            struct visit visit = {process, process->unnamed.count && is_due,
                                  now > process->used_at + IDLE_LIMIT && has_ended(names, process)};
            if (visit.is_idle || visit.retries || (process->is_sampled && main_log(process)))
                TRY_ALLOC(vector_push(&visits, visit));
        }
    }
    vector_each(visit, &visits) {
        if (visit->retries || !visit->is_idle)
            TRY(refresh_process(names, visit->process, visit->retries));
        HOLD(&names->lock);
        if (visit->is_idle && !visit->retries) {
            map_remove(&names->processes, visit->process->binary);
            free_process(visit->process);
        } else if (visit->is_idle) {
            vector_free(&visit->process->unnamed);
        }
    }
    return NULL;
}
