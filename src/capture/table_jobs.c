#include "capture/table_jobs.h"

#include <sys/eventfd.h>

#include "base/thread.h"
#include "capture/state.h"

/* Enough that a small table gets past a few large ones; each takes memory while it is compiled. */
#define MAX_RUNNING 4

struct job {
    struct table_jobs *jobs;
    struct compiled_table result; /* its binary is 0 while the job is free */
    pthread_t thread;
    bool has_thread, is_stale;
    atomic_bool is_done;
};

struct table_jobs {
    struct binary_set *binaries;
    int done_fd;
    struct job running[MAX_RUNNING];
    VECTOR(uint32_t) queued;
};

struct table_jobs *table_jobs_new(struct binary_set *binaries, int done_fd)
{
    struct table_jobs *jobs = malloc(sizeof(*jobs));
    if (jobs)
        *jobs = (struct table_jobs){binaries, done_fd};
    return jobs;
}

static void *run(void *argument)
{
    struct job *job = argument;
    struct compiled_table *result = &job->result;
    if (job->has_thread)
        capture_hurry_thread();
    result->table = table_for_binary(job->jobs->binaries, result->binary, &result->instead);
    job->is_done = true;
    eventfd_write(job->jobs->done_fd, 1);
    return NULL;
}

static void start(struct table_jobs *jobs, struct job *job, uint32_t binary)
{
    *job = (struct job){jobs, {binary}, .has_thread = true};
    if (!error_discard(thread_start(&job->thread, "usp-tables", run, job)))
        return;
    job->has_thread = false;
    run(job);
}

static struct compiled_table finish(struct job *job)
{
    if (job->has_thread)
        pthread_join(job->thread, NULL);
    struct compiled_table result = job->result;
    *job = (struct job){0};
    return result;
}

void table_jobs_free(struct table_jobs *jobs)
{
    if (!jobs)
        return;
    for (unsigned i = 0; i < MAX_RUNNING; i++)
        free(finish(&jobs->running[i]).table);
    vector_free(&jobs->queued);
    free(jobs);
}

static void start_queued(struct table_jobs *jobs)
{
    for (unsigned i = 0; i < MAX_RUNNING && jobs->queued.count; i++) {
        if (!jobs->running[i].result.binary) {
            start(jobs, &jobs->running[i], jobs->queued.items[0]);
            vector_drop_first(&jobs->queued, 1);
        }
    }
}

bool table_jobs_has(const struct table_jobs *jobs, uint32_t binary)
{
    for (unsigned i = 0; i < MAX_RUNNING; i++)
        if (jobs->running[i].result.binary == binary)
            return true;
    vector_each(queued, &jobs->queued)
        if (*queued == binary)
            return true;
    return false;
}

bool table_jobs_add(struct table_jobs *jobs, uint32_t binary)
{
    if (!table_jobs_has(jobs, binary) && !vector_push(&jobs->queued, binary))
        return false;
    start_queued(jobs);
    return true;
}

void table_jobs_redo(struct table_jobs *jobs, uint32_t binary)
{
    for (unsigned i = 0; i < MAX_RUNNING; i++)
        jobs->running[i].is_stale |= jobs->running[i].result.binary == binary;
}

bool table_jobs_take(struct table_jobs *jobs, struct compiled_table *compiled)
{
    for (struct job *job = jobs->running; job < jobs->running + MAX_RUNNING; job++) {
        if (!job->is_done)
            continue;
        bool is_stale = job->is_stale;
        *compiled = finish(job);
        if (!is_stale) {
            start_queued(jobs);
            return true;
        }
        free(compiled->table);
        start(jobs, job, compiled->binary);
    }
    return false;
}
