#include "base/thread.h"

#include <sched.h>
#include <signal.h>

#include "base/clock.h"

struct usp_error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument),
                               void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (number)
        return error_system(number, "cannot start the thread %s (see ulimit -u and -v)", name);
    pthread_setname_np(*thread, name);
    return NULL;
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
    if (deadline == NO_DEADLINE)
        return pthread_cond_wait(condition, mutex) == 0;
    struct timespec until = timespec_of(deadline);
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until) == 0;
}

unsigned usable_cpu_count(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof(allowed), &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                 : CPU_COUNT(&allowed);
    return count > 0 ? count : 1;
}

struct parallel_job {
    pthread_mutex_t mutex;
    size_t next_task, task_count;
    parallel_task *run;
    void *context;
    struct usp_error *error;
};

struct parallel_worker {
    pthread_t thread;
    struct parallel_job *job;
    unsigned index;
};

static bool claim_task(struct parallel_job *job, struct usp_error *outcome, size_t *task)
{
    HOLD(&job->mutex);
    error_keep_first(&job->error, outcome);
    if (job->error || job->next_task == job->task_count)
        return false;
    *task = job->next_task++;
    return true;
}

static void *work(void *argument)
{
    struct parallel_worker *worker = argument;
    struct usp_error *outcome = NULL;
    for (size_t task; claim_task(worker->job, outcome, &task);)
        outcome = worker->job->run(worker->job->context, worker->index, task);
    return NULL;
}

struct usp_error *parallel_for(size_t task_count, unsigned worker_count, parallel_task *run,
                               void *context)
{
    struct parallel_job job = {PTHREAD_MUTEX_INITIALIZER, 0, task_count, run, context, NULL};
    AUTO_FREE struct parallel_worker *workers = calloc(MAX(worker_count, 1), sizeof(*workers));
    TRY_ALLOC(workers);
    unsigned started = 1;
    /* A thread that cannot start only makes the job slower. */
    for (; started < MIN(worker_count, task_count); started++) {
        workers[started] = (struct parallel_worker){.job = &job, .index = started};
        if (error_discard(
                thread_start(&workers[started].thread, "usp-worker", work, &workers[started])))
            break;
    }
    workers[0].job = &job;
    work(&workers[0]);
    for (unsigned i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    return job.error;
}
