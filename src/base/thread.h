#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts a thread with every signal blocked, so that the program's handlers never run on it. */
MUST_USE struct usp_error *thread_start(pthread_t *thread, const char *name,
                                        void *(*run)(void *argument), void *argument);

/* Waits until signalled (true) or until `deadline` on clock_now's clock (false). */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);

/* The processors that this process may run on. */
unsigned usable_cpu_count(void);

/*
 * Calls `run` for each task below `task_count`, handed out in order to `worker_count` workers,
 * of which the caller is worker 0. Stops at the first error and returns it.
 */
typedef struct usp_error *parallel_task(void *context, unsigned worker, size_t task);
MUST_USE struct usp_error *parallel_for(size_t task_count, unsigned worker_count,
                                        parallel_task *run, void *context);

static inline void auto_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds a mutex until the end of the scope. */
#define HOLD(mutex)                                                                                \
    CLEANUP(auto_unlock)                                                                           \
    __attribute__((unused)) pthread_mutex_t *held_ = (pthread_mutex_lock(mutex), (mutex))
