#include "model/timeline.h"

#include <string.h>

#include "base/map.h"
#include "base/vector.h"
#include "model/image.h"

#define FOREVER UINT64_MAX
#define COMM_SIZE 64

/* One thread under one name. */
struct thread_name {
    struct thread_name *older;
    uint64_t from, until;
    char comm[COMM_SIZE];
};

struct process {
    struct image *newest;
    struct map live_threads; /* a set of tids */
    uint64_t ended;
};

struct timeline {
    struct map processes; /* by pid */
    struct map names;     /* the newest, by tid */
    uint64_t last_version;
};

static uint64_t key_of(int32_t id)
{
    return (uint32_t)id;
}

static void free_names(struct thread_name *name)
{
    for (struct thread_name *older; name; name = older) {
        older = name->older;
        free(name);
    }
}

static void free_process(struct process *process)
{
    image_free_chain(process->newest);
    map_free(&process->live_threads);
    free(process);
}

struct timeline *timeline_new(void)
{
    return calloc(1, sizeof(struct timeline));
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    map_each(entry, &timeline->processes)
        free_process(entry->pointer);
    map_each(entry, &timeline->names)
        free_names(entry->pointer);
    map_free(&timeline->processes);
    map_free(&timeline->names);
    free(timeline);
}

/* A time before the first name gets that name. */
static const char *name_at(const struct timeline *timeline, int32_t tid, uint64_t time)
{
    const struct thread_name *name = map_get_pointer(&timeline->names, key_of(tid));
    while (name && name->from > time && name->older)
        name = name->older;
    return name ? name->comm : NULL;
}

static struct usp_error *name_thread(struct timeline *timeline, struct process *process,
                                     const struct tracking *record, const char *comm)
{
    process->ended = FOREVER;
    TRY_ALLOC(map_put(&process->live_threads, key_of(record->tid), 1));
    struct thread_name *older = map_get_pointer(&timeline->names, key_of(record->tid));
    if (older && older->until == FOREVER && !strncmp(older->comm, comm, COMM_SIZE - 1))
        return NULL;
    AUTO_FREE struct thread_name *name = malloc(sizeof(*name));
    TRY_ALLOC(name);
    *name = (struct thread_name){older, record->time, FOREVER, ""};
    snprintf(name->comm, sizeof(name->comm), "%s", comm);
    TRY_ALLOC(map_put_pointer(&timeline->names, key_of(record->tid), name));
    name = NULL;
    return NULL;
}

static void end_name(struct timeline *timeline, uint64_t tid_key, uint64_t time)
{
    struct thread_name *name = map_get_pointer(&timeline->names, tid_key);
    if (name)
        name->until = time;
}

/* A fork reuses a pid and an exec kills the other threads: either way only the caller lives on. */
static struct usp_error *start_image(struct timeline *timeline, struct process *process,
                                     const struct image *parent, uint64_t time)
{
    struct image *image = image_new(process->newest, parent, time, ++timeline->last_version);
    TRY_ALLOC(image);
    process->newest = image;
    map_each(entry, &process->live_threads)
        end_name(timeline, entry->key, time);
    map_free(&process->live_threads);
    return NULL;
}

static struct process *find_or_add_process(struct timeline *timeline, int32_t pid)
{
    struct process *process = map_get_pointer(&timeline->processes, key_of(pid));
    if (process || !(process = calloc(1, sizeof(*process))))
        return process;
    process->ended = FOREVER;
    if (map_put_pointer(&timeline->processes, key_of(pid), process))
        return process;
    free(process);
    return NULL;
}

static struct usp_error *apply_fork(struct timeline *timeline, struct process *process,
                                    const struct tracking *record)
{
    if (record->pid == record->tid && record->pid != record->parent_pid)
        TRY(start_image(timeline, process,
                        timeline_image(timeline, record->parent_pid, record->time), record->time));
    const char *comm = name_at(timeline, record->parent_tid, record->time);
    return name_thread(timeline, process, record, comm ? comm : "");
}

static void apply_exit(struct timeline *timeline, const struct tracking *record)
{
    struct process *process = map_get_pointer(&timeline->processes, key_of(record->pid));
    end_name(timeline, key_of(record->tid), record->time);
    if (!process)
        return;
    map_remove(&process->live_threads, key_of(record->tid));
    if (!process->live_threads.count)
        process->ended = record->time;
}

struct usp_error *timeline_apply(struct timeline *timeline, const struct tracking *record)
{
    if (record->kind == TRACK_EXIT) {
        apply_exit(timeline, record);
        return NULL;
    }
    struct process *process = find_or_add_process(timeline, record->pid);
    TRY_ALLOC(process);
    if (record->kind == TRACK_FORK)
        return apply_fork(timeline, process, record);
    if (record->kind == TRACK_EXEC)
        TRY(start_image(timeline, process, NULL, record->time));
    if (!process->newest)
        TRY_ALLOC(process->newest = image_new(NULL, NULL, 0, ++timeline->last_version));
    if (record->kind == TRACK_EXEC || record->kind == TRACK_COMM)
        return name_thread(timeline, process, record, record->comm ? record->comm : "");
    return image_change(process->newest, &record->mapping, record->kind == TRACK_MAP, record->time,
                        ++timeline->last_version);
}

void timeline_forget(struct timeline *timeline, uint64_t time)
{
    /* Without memory for these lists, the entries wait for the next call. */
    AUTO_VECTOR(uint64_t) pids = {0};
    AUTO_VECTOR(uint64_t) tids = {0};
    map_each(entry, &timeline->processes) {
        struct process *process = entry->pointer;
        if (process->ended < time && vector_push(&pids, entry->key))
            free_process(process);
        else
            image_forget(process->newest, time);
    }
    vector_each(pid, &pids)
        map_remove(&timeline->processes, *pid);
    map_each(entry, &timeline->names) {
        struct thread_name *name = entry->pointer;
        /* The main thread names its process for as long as that lives. */
        bool names_a_process = map_find(&timeline->processes, entry->key) != NULL;
        if (name->until < time && !names_a_process && vector_push(&tids, entry->key)) {
            free_names(name);
            continue;
        }
        while (name->from > time && name->older)
            name = name->older;
        free_names(TAKE(name->older));
    }
    vector_each(tid, &tids)
        map_remove(&timeline->names, *tid);
}

const struct image *timeline_image(const struct timeline *timeline, int32_t pid, uint64_t time)
{
    const struct process *process = map_get_pointer(&timeline->processes, key_of(pid));
    return process ? image_at(process->newest, time) : NULL;
}

void timeline_name_thread(const struct timeline *timeline, struct thread_info *thread,
                          uint64_t time)
{
    const char *own = name_at(timeline, thread->tid, time);
    const char *leader = thread->pid == thread->tid ? own : name_at(timeline, thread->pid, time);
    thread->comm = own ? own : leader ? leader : "";
    thread->process_name = leader ? leader : thread->comm;
}

bool timeline_is_alive(const struct timeline *timeline, int32_t pid)
{
    const struct process *process = map_get_pointer(&timeline->processes, key_of(pid));
    return process && process->ended == FOREVER;
}
