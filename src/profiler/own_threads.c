#include "profiler/own_threads.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/procfs.h"
#include "inprocess/timer_notice.h"

struct own_thread {
    struct sampled_thread *sampled; /* NULL if it is left alone */
    struct channel *channel;
    uint64_t last_scan;
};

/*
 * The library's threads block all signals. They get their names only after they have started. The
 * program's own inherit its name, which may look like theirs.
 */
static bool is_library_thread(int32_t tid)
{
    char name[TASK_NAME_SIZE], program[TASK_NAME_SIZE];
    return read_thread_name(getpid(), tid, name) && starts_with(name, "usp-") &&
           read_thread_name(getpid(), getpid(), program) && strcmp(name, program) != 0;
}

static struct usp_error *start_sampling(struct own_threads *threads, int32_t tid,
                                        struct own_thread *thread)
{
    size_t capacity = threads->settings.channel_capacity;
    struct channel *channel = mmap(NULL, channel_size(capacity), PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TRY_ALLOC(channel != MAP_FAILED);
    madvise(channel, channel_size(capacity), MADV_DONTFORK);
    struct channel_owner owner = {clock_now(), .pid = getpid(), .tid = tid};
    read_thread_name(owner.pid, owner.pid, owner.process_name);
    TRY(harvester_add(threads->harvester, &owner, channel, capacity));
    int number = sampled_thread_start(tid, &threads->settings, channel, &thread->sampled);
    if (number) {
        channel->is_closed = true;
        return number == ESRCH ? NULL : error_system(number, "cannot sample thread %d", tid);
    }
    thread->channel = channel;
    if (sampled_thread_has_timer(thread->sampled) && !threads->has_told_of_timers) {
        threads->has_told_of_timers = true;
        tell_of_timers(threads->observer, &threads->settings);
    }
    return NULL;
}

/* A scan tries each thread once, but one that asks for itself is tried again. */
static struct usp_error *add_thread(struct own_threads *threads, int32_t tid, bool has_asked)
{
    struct own_thread *thread = map_get_pointer(&threads->threads, tid);
    bool is_new = !thread;
    if (is_new) {
        AUTO_FREE struct own_thread *made = calloc(1, sizeof(*made));
        TRY_ALLOC(made && map_put_pointer(&threads->threads, tid, made));
        thread = TAKE(made);
    }
    thread->last_scan = threads->scan_number;
    bool is_wanted = has_asked ? !thread->sampled : is_new && !is_library_thread(tid);
    return is_wanted ? start_sampling(threads, tid, thread) : NULL;
}

struct usp_error *own_threads_add_this(struct own_threads *threads)
{
    return add_thread(threads, gettid(), true);
}

static void count_blocked(struct own_thread *thread, int32_t tid)
{
    if (thread->sampled && !is_library_thread(tid))
        sampled_thread_count_blocked(thread->sampled);
}

static void retire(struct own_thread *thread, int32_t tid)
{
    count_blocked(thread, tid);
    if (thread->sampled) {
        sampled_thread_stop(thread->sampled);
        thread->channel->is_closed = true;
    }
    free(thread);
}

/* A listing of /proc can skip a thread while others come and go. */
static bool has_ended(int32_t tid)
{
    return tgkill(getpid(), tid, 0) && errno == ESRCH;
}

/* Consumes the error, which may be NULL. */
static void tell_once(const struct own_threads *threads, bool *has_told, struct usp_error *error,
                      const char *consequence)
{
    if (error && !*has_told)
        observer_notice(threads->observer, "%s; %s", usp_error_message(error), consequence);
    *has_told |= error_discard(error);
}

/* The /proc of another pid namespace would list a stranger's threads. */
static struct usp_error *list_own_threads(id_list *tids)
{
    char own[16] = "";
    if (readlink("/proc/self", own, sizeof(own) - 1) < 0 || strtol(own, NULL, 10) != getpid())
        return error_new(USP_ERROR_NOT_FOUND, "/proc is not mounted for this pid namespace");
    return list_threads(getpid(), tids);
}

struct usp_error *own_threads_scan(struct own_threads *threads)
{
    CLEANUP(vector_free) id_list tids = {0};
    tell_once(threads, &threads->has_told_of_listing, list_own_threads(&tids),
              "new threads are not found while that lasts");
    threads->scan_number++;
    vector_each(tid, &tids)
        tell_once(threads, &threads->has_told_of_failure, add_thread(threads, *tid, false),
                  "it is left out");
    tids.count = 0;
    map_each(entry, &threads->threads)
        if (((struct own_thread *)entry->pointer)->last_scan != threads->scan_number &&
            has_ended((int32_t)entry->key))
            TRY_ALLOC(vector_push(&tids, (int32_t)entry->key));
    vector_each(tid, &tids) {
        retire(map_get_pointer(&threads->threads, *tid), *tid);
        map_remove(&threads->threads, *tid);
    }
    return NULL;
}

void own_threads_count_blocked(struct own_threads *threads)
{
    map_each(entry, &threads->threads)
        count_blocked(entry->pointer, (int32_t)entry->key);
}

void own_threads_stop(struct own_threads *threads)
{
    map_each(entry, &threads->threads)
        retire(entry->pointer, (int32_t)entry->key);
    map_free(&threads->threads);
}
