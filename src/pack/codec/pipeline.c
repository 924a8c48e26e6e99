#include "pack/codec/pipeline.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

struct pipeline {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct pipeline_steps steps;
    uint64_t submitted, started, finished;
    bool is_closing;
    unsigned thread_count, workers_named;
    pthread_t threads[PACK_MAX_THREADS];
};

unsigned pipeline_thread_count(unsigned asked, unsigned usual_limit)
{
    cpu_set_t allowed;
    if (asked)
        return MIN(asked, PACK_MAX_THREADS);
    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        return usual_limit;
    return MIN((unsigned)CPU_COUNT(&allowed), usual_limit);
}

/* Called with the mutex held, which it lets go of for each step. */
static void do_job(struct pipeline *pipeline, unsigned worker, uint64_t job)
{
    const struct pipeline_steps *steps = &pipeline->steps;
    pthread_mutex_unlock(&pipeline->mutex);
    steps->run(steps->context, worker, job);
    pipeline_wait(pipeline, job);
    if (steps->finish)
        steps->finish(steps->context, job);
    pthread_mutex_lock(&pipeline->mutex);
    pipeline->finished++;
    pthread_cond_broadcast(&pipeline->changed);
}

static void *work(void *argument)
{
    struct pipeline *pipeline = argument;
    pthread_mutex_lock(&pipeline->mutex);
    unsigned worker = pipeline->workers_named++;
    while (!pipeline->is_closing) {
        if (pipeline->started < pipeline->submitted)
            do_job(pipeline, worker, pipeline->started++);
        else
            pthread_cond_wait(&pipeline->changed, &pipeline->mutex);
    }
    pthread_mutex_unlock(&pipeline->mutex);
    return NULL;
}

struct pipeline *pipeline_new(unsigned threads, struct pipeline_steps steps)
{
    struct pipeline *pipeline = malloc(sizeof(*pipeline));
    if (!pipeline)
        return NULL;
    *pipeline = (struct pipeline){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, steps};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pipeline->thread_count < threads &&
           !pthread_create(&pipeline->threads[pipeline->thread_count], NULL, work, pipeline))
        pipeline->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (pipeline->thread_count)
        return pipeline;
    free(pipeline);
    return NULL;
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    pthread_mutex_lock(&pipeline->mutex);
    pipeline->is_closing = true;
    pthread_cond_broadcast(&pipeline->changed);
    pthread_mutex_unlock(&pipeline->mutex);
    for (unsigned i = 0; i < pipeline->thread_count; i++)
        pthread_join(pipeline->threads[i], NULL);
    free(pipeline);
}

void pipeline_submit(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->mutex);
    pipeline->submitted++;
    pthread_cond_broadcast(&pipeline->changed);
    pthread_mutex_unlock(&pipeline->mutex);
}

void pipeline_wait(struct pipeline *pipeline, uint64_t count)
{
    pthread_mutex_lock(&pipeline->mutex);
    while (pipeline->finished < count)
        pthread_cond_wait(&pipeline->changed, &pipeline->mutex);
    pthread_mutex_unlock(&pipeline->mutex);
}
