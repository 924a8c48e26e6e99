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

/* The library's threads block all signals. They get their names only after they have started. */
static bool is_library_thread(int32_t tid)
{
    char name[TASK_NAME_SIZE];
    return read_thread_name(getpid(), tid, name) && starts_with(name, "usp-");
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

struct usp_error *own_threads_add(struct own_threads *threads, int32_t tid)
{
    struct own_thread *known = map_get_pointer(&threads->threads, tid);
    if (known) {
        known->last_scan = threads->scan_number;
        return NULL;
    }
    AUTO_FREE struct own_thread *made = malloc(sizeof(*made));
    TRY_ALLOC(made && map_put_pointer(&threads->threads, tid, made));
    struct own_thread *thread = TAKE(made);
    *thread = (struct own_thread){.last_scan = threads->scan_number};
    return is_library_thread(tid) ? NULL : start_sampling(threads, tid, thread);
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

struct usp_error *own_threads_scan(struct own_threads *threads)
{
    CLEANUP(vector_free) id_list tids = {0};
    TRY(list_threads(getpid(), &tids));
    threads->scan_number++;
    vector_each(tid, &tids) {
        AUTO(usp_error) *error = own_threads_add(threads, *tid);
        if (error && !threads->has_told_of_failure)
            observer_notice(threads->observer, "%s; it is left out", usp_error_message(error));
        threads->has_told_of_failure |= error != NULL;
    }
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
