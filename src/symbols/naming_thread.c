#include "symbols/naming_thread.h"

#include "base/clock.h"

#define PROGRESS_INTERVAL (250 * NS_PER_MS)

void naming_thread_init(struct naming_thread *thread, struct naming_job job)
{
    *thread = (struct naming_thread){
        .job = job,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .has_advanced = PTHREAD_COND_INITIALIZER,
    };
}

void naming_thread_stop(struct naming_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    thread->is_stopping = true;
    bool was_running = thread->is_running;
    pthread_cond_signal(&thread->has_work);
    pthread_mutex_unlock(&thread->lock);
    if (was_running)
        pthread_join(thread->thread, NULL);
    vector_free(&thread->pending);
    usp_error_free(TAKE(thread->failure));
}

static int compare_requests(const void *left, const void *right)
{
    const struct naming_request *a = left, *b = right;
    return a->binary != b->binary ? COMPARE(a->binary, b->binary) : COMPARE(a->offset, b->offset);
}

static void advance(struct naming_thread *thread, uint64_t count)
{
    HOLD(&thread->lock);
    thread->done += count;
    thread->done_in_batch = 0;
    pthread_cond_broadcast(&thread->has_advanced);
}

static struct usp_error *work_on_batch(struct naming_thread *thread)
{
    const struct naming_job *job = &thread->job;
    pthread_mutex_lock(&thread->lock);
    if (thread->done == thread->requested && !thread->is_stopping)
        condition_wait_until(&thread->has_work, &thread->lock,
                             job->interval ? clock_now() + job->interval : NO_DEADLINE);
    CLEANUP(vector_free) __auto_type batch = thread->pending;
    thread->pending = (typeof(batch)){0};
    uint64_t prompts = thread->requested - thread->done - batch.count;
    pthread_mutex_unlock(&thread->lock);

    if (job->refresh && !thread->is_stopping)
        TRY(job->refresh(job->context));
    vector_sort(&batch, compare_requests);
    for (size_t next = 0; next < batch.count && !thread->is_stopping;) {
        uint64_t offsets[NAMING_SLICE_SIZE];
        uint32_t binary = batch.items[next].binary;
        size_t count = 0;
        while (count < NAMING_SLICE_SIZE && next < batch.count &&
               batch.items[next].binary == binary)
            offsets[count++] = batch.items[next++].offset;
        TRY(job->name(job->context, binary, offsets, count));
        /* Sorting mixed early requests with late ones, so only the whole batch ends a wait. */
        HOLD(&thread->lock);
        thread->done_in_batch = next;
    }
    advance(thread, batch.count + prompts);
    return NULL;
}

static void *run(void *argument)
{
    struct naming_thread *thread = argument;
    struct usp_error *error = NULL;
    while (!error && !thread->is_stopping)
        error = work_on_batch(thread);
    HOLD(&thread->lock);
    thread->failure = error;
    pthread_cond_broadcast(&thread->has_advanced);
    return NULL;
}

static struct usp_error *announce(struct naming_thread *thread, uint64_t count)
{
    thread->requested += count;
    if (thread->failure)
        return error_copy(thread->failure);
    if (!thread->is_running)
        TRY(thread_start(&thread->thread, thread->job.thread_name, run, thread));
    thread->is_running = true;
    if (count)
        pthread_cond_signal(&thread->has_work);
    return NULL;
}

struct usp_error *naming_thread_add(struct naming_thread *thread,
                                    const struct naming_request *requests, size_t count)
{
    if (!count)
        return NULL;
    HOLD(&thread->lock);
    TRY_ALLOC(vector_reserve(&thread->pending, thread->pending.count + count));
    for (size_t i = 0; i < count; i++)
        thread->pending.items[thread->pending.count++] = requests[i];
    return announce(thread, count);
}

struct usp_error *naming_thread_start(struct naming_thread *thread)
{
    HOLD(&thread->lock);
    return announce(thread, 0);
}

struct usp_error *naming_thread_prompt(struct naming_thread *thread)
{
    HOLD(&thread->lock);
    return announce(thread, 1);
}

struct usp_error *naming_thread_wait(struct naming_thread *thread, uint64_t deadline,
                                     const struct observer *observer, const char *activity)
{
    HOLD(&thread->lock);
    uint64_t first = thread->done, goal = thread->requested;
    uint64_t report_at = observer ? clock_now() + PROGRESS_INTERVAL : NO_DEADLINE;
    bool has_reported = false;
    while (thread->done < goal && thread->is_running && !thread->failure) {
        if (condition_wait_until(&thread->has_advanced, &thread->lock, MIN(deadline, report_at)))
            continue;
        if (deadline <= report_at)
            break;
        observer_progress(observer, activity,
                          MIN(thread->done + thread->done_in_batch, goal) - first, goal - first);
        has_reported = true;
        report_at = clock_now() + PROGRESS_INTERVAL;
    }
    if (has_reported)
        observer_progress(observer, NULL, 0, 0);
    return thread->failure ? error_copy(thread->failure) : NULL;
}
