#include "model/timeline.h"

#include <string.h>

#include "base/map.h"
#include "base/vector.h"
#include "model/image.h"

#define FOREVER UINT64_MAX
#define COMM_SIZE 64

/* One thread under one name. */
struct thread_name {
    uint64_t from;
    char comm[COMM_SIZE];
};

struct named_thread {
    uint64_t ended;
    VECTOR(struct thread_name) names; /* by time; never empty */
};

struct process {
    VECTOR(struct image *) images; /* by time */
    struct map live_threads;       /* a set of tids */
    uint64_t ended;
};

struct timeline {
    struct map processes; /* by pid */
    struct map names;     /* struct named_thread, by tid */
    uint64_t last_version;
};

static uint64_t key_of(int32_t id)
{
    return (uint32_t)id;
}

static void free_names(struct named_thread *thread)
{
    vector_free(&thread->names);
    free(thread);
}

static void free_process(struct process *process)
{
    vector_each(image, &process->images)
        image_free(*image);
    vector_free(&process->images);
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
static size_t name_index(const struct named_thread *thread, uint64_t time)
{
    size_t given = vector_partition_point(&thread->names, each, each->from <= time);
    return given ? given - 1 : 0;
}

static const char *name_at(const struct timeline *timeline, int32_t tid, uint64_t time)
{
    const struct named_thread *thread = map_get_pointer(&timeline->names, key_of(tid));
    return thread ? thread->names.items[name_index(thread, time)].comm : NULL;
}

/* With room for just one name, which is all that most have. */
static struct named_thread *add_thread(struct timeline *timeline, int32_t tid)
{
    AUTO_FREE struct named_thread *thread = calloc(1, sizeof(*thread));
    AUTO_FREE struct thread_name *room = malloc(sizeof(*room));
    if (!thread || !room || !map_put_pointer(&timeline->names, key_of(tid), thread))
        return NULL;
    thread->names.items = TAKE(room);
    thread->names.capacity = 1;
    return TAKE(thread);
}

static struct usp_error *name_thread(struct timeline *timeline, struct process *process,
                                     const struct tracking *record, const char *comm)
{
    process->ended = FOREVER;
    TRY_ALLOC(map_put(&process->live_threads, key_of(record->tid), 1));
    struct named_thread *thread = map_get_pointer(&timeline->names, key_of(record->tid));
    if (thread && thread->ended == FOREVER &&
        !strncmp(vector_last(&thread->names)->comm, comm, COMM_SIZE - 1))
        return NULL;
    struct thread_name name = {record->time};
    snprintf(name.comm, sizeof(name.comm), "%s", comm);
    TRY_ALLOC((thread || (thread = add_thread(timeline, record->tid))) &&
              vector_push(&thread->names, name));
    thread->ended = FOREVER;
    return NULL;
}

static void end_name(struct timeline *timeline, uint64_t tid_key, uint64_t time)
{
    struct named_thread *thread = map_get_pointer(&timeline->names, tid_key);
    if (thread)
        thread->ended = time;
}

static struct usp_error *add_image(struct timeline *timeline, struct process *process,
                                   const struct image *parent, uint64_t time)
{
    TRY_ALLOC(vector_reserve(&process->images, process->images.count + 1));
    struct image *image = image_new(parent, time, ++timeline->last_version);
    TRY_ALLOC(image);
    process->images.items[process->images.count++] = image;
    return NULL;
}

static size_t images_until(const struct process *process, uint64_t time)
{
    return vector_partition_point(&process->images, each, image_start_time(*each) <= time);
}

static void forget_images(struct process *process, uint64_t time)
{
    size_t started = images_until(process, time), ended = started ? started - 1 : 0;
    for (size_t i = 0; i < ended; i++)
        image_free(process->images.items[i]);
    vector_drop_first(&process->images, ended);
    vector_each(image, &process->images)
        image_forget(*image, time);
}

/* A fork reuses a pid and an exec kills the other threads: either way only the caller lives on. */
static struct usp_error *start_image(struct timeline *timeline, struct process *process,
                                     const struct image *parent, uint64_t time)
{
    TRY(add_image(timeline, process, parent, time));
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
    if (!process->images.count)
        TRY(add_image(timeline, process, NULL, 0));
    if (record->kind == TRACK_EXEC || record->kind == TRACK_COMM)
        return name_thread(timeline, process, record, record->comm ? record->comm : "");
    return image_change(*vector_last(&process->images), &record->mapping, record->kind == TRACK_MAP,
                        record->time, ++timeline->last_version);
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
            forget_images(process, time);
    }
    vector_each(pid, &pids)
        map_remove(&timeline->processes, *pid);
    map_each(entry, &timeline->names) {
        struct named_thread *thread = entry->pointer;
        /* The main thread names its process for as long as that lives. */
        bool names_a_process = map_find(&timeline->processes, entry->key) != NULL;
        if (thread->ended < time && !names_a_process && vector_push(&tids, entry->key))
            free_names(thread);
        else
            vector_drop_first(&thread->names, name_index(thread, time));
    }
    vector_each(tid, &tids)
        map_remove(&timeline->names, *tid);
}

const struct image *timeline_image(const struct timeline *timeline, int32_t pid, uint64_t time)
{
    const struct process *process = map_get_pointer(&timeline->processes, key_of(pid));
    size_t started = process ? images_until(process, time) : 0;
    return started ? process->images.items[started - 1] : NULL;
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
