#include "import/sample_pool.h"

#include "base/queue.h"
#include "base/thread.h"
#include "import/stack_builder.h"

#define BATCH_SIZE (256u << 10)
#define BATCHES_PER_WORKER 3
#define LIVE_BATCHES 128
#define SPARE_BATCHES 16
/* One thread reads for all of them, and each has segments of its own, which cost space. */
#define DEFAULT_MAX_WORKERS 8

struct batch {
    struct batch *next;
    uint64_t first_moment, last_moment;
    struct buffer samples;
};

struct worker {
    struct sample_pool *pool;
    pthread_t thread;
    struct stack_builder *builder;
    struct spool_writer *writer;
    struct import_summary counts;
};

struct sample_pool {
    const struct machine *machine;
    struct batch *open, *held, **held_end;
    size_t held_size;
    struct queue *released, *spare;

    pthread_mutex_t mutex;
    pthread_cond_t batch_done;
    size_t busy_batches;
    struct usp_error *error; /* a worker's first */
    atomic_bool is_abandoned;

    unsigned worker_limit, worker_count, running_count;
    struct worker workers[];
};

static void free_batches(struct batch *batch)
{
    for (struct batch *next; batch; batch = next) {
        next = batch->next;
        buffer_free(&batch->samples);
        free(batch);
    }
}

struct sample_pool *sample_pool_new(const struct machine *machine)
{
    unsigned asked = machine->job->options->thread_count;
    unsigned limit = asked ?: MIN(usable_cpu_count(), DEFAULT_MAX_WORKERS);
    AUTO(sample_pool) *pool = calloc(1, sizeof(*pool) + limit * sizeof(struct worker));
    if (!pool)
        return NULL;
    *pool = (struct sample_pool){
        .machine = machine,
        .held_end = &pool->held,
        .released = queue_new(LIVE_BATCHES),
        .spare = queue_new(SPARE_BATCHES),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .batch_done = PTHREAD_COND_INITIALIZER,
        .worker_limit = limit,
    };
    return pool->released && pool->spare ? TAKE(pool) : NULL;
}

static void join_workers(struct sample_pool *pool)
{
    if (pool->running_count)
        queue_close(pool->released);
    while (pool->running_count)
        pthread_join(pool->workers[--pool->running_count].thread, NULL);
}

void sample_pool_free(struct sample_pool *pool)
{
    if (!pool)
        return;
    pool->is_abandoned = true;
    join_workers(pool);
    for (unsigned i = 0; i < pool->worker_count; i++) {
        stack_builder_free(pool->workers[i].builder);
        if (pool->workers[i].writer)
            spool_writer_free(pool->workers[i].writer);
    }
    for (struct batch *batch; pool->spare && (batch = queue_pop(pool->spare, 0));)
        free_batches(batch);
    free_batches(pool->open);
    free_batches(pool->held);
    queue_free(pool->released);
    queue_free(pool->spare);
    usp_error_free(pool->error);
    free(pool);
}

static struct usp_error *write_batch(struct worker *worker, const struct batch *batch)
{
    const struct timeline *timeline = worker->pool->machine->timeline;
    struct cursor stored = cursor_over(batch->samples.data, batch->samples.size);
    while (cursor_left(&stored)) {
        struct raw_sample raw;
        raw_sample_load(&stored, &raw);
        struct sample sample = {
            .event = raw.event->id,
            .cpu = raw.cpu,
            .time = raw.time,
            .period = raw.period,
            .thread = {raw.pid, raw.tid},
            .wait = raw.event->kind == EVENT_OFF_CPU ? WAIT_SLEEPING : WAIT_NONE,
            .extra = raw.extra,
        };
        timeline_name_thread(timeline, &sample.thread, raw.moment);
        if (!raw.pid && !raw.tid) {
            /* A tracepoint that fires in the idle task is an event like any other. */
            sample.is_idle = raw.event->kind != EVENT_TRACEPOINT;
            sample.thread.comm = sample.thread.process_name = "swapper";
        }
        TRY(stack_builder_build(worker->builder, &raw, &sample));
        TRY(spool_write_sample(worker->writer, &sample));
        summary_count(&worker->counts, sample.status, 1);
    }
    return NULL;
}

static void report(struct sample_pool *pool, struct usp_error *error, size_t batches_done)
{
    HOLD(&pool->mutex);
    error_keep_first(&pool->error, error);
    if (pool->error)
        pool->is_abandoned = true;
    pool->busy_batches -= batches_done;
    pthread_cond_signal(&pool->batch_done);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    struct sample_pool *pool = worker->pool;
    uint64_t flush_time = NO_DEADLINE;
    for (bool has_ended = false; !has_ended;) {
        struct batch *batch = queue_pop(pool->released, flush_time);
        has_ended = !batch && queue_ended(pool->released);
        if (batch) {
            struct usp_error *error = pool->is_abandoned ? NULL : write_batch(worker, batch);
            if (!queue_push(pool->spare, batch, 0))
                free_batches(batch);
            report(pool, error, 1);
            flush_time = MIN(flush_time, clock_now() + FLUSH_INTERVAL);
        }
        if (has_ended || clock_now() >= flush_time) {
            if (!pool->is_abandoned)
                report(pool, spool_writer_flush(worker->writer), 0);
            flush_time = NO_DEADLINE;
        }
    }
    return NULL;
}

static struct usp_error *add_worker(struct sample_pool *pool)
{
    const struct machine *machine = pool->machine;
    struct worker *worker = &pool->workers[pool->worker_count++];
    struct frame_listener listener = {symbolizer_request, machine->symbolizer};
    worker->pool = pool;
    TRY_ALLOC(worker->builder = stack_builder_new(machine));
    TRY(spool_writer_new(machine->job->source, listener, &worker->writer));
    TRY(thread_start(&worker->thread, "usp-import", run_worker, worker));
    pool->running_count++;
    return NULL;
}

void sample_pool_close_batch(struct sample_pool *pool)
{
    if (!pool->open)
        return;
    pool->held_size += sizeof(struct batch) + pool->open->samples.size;
    *pool->held_end = pool->open;
    pool->held_end = &TAKE(pool->open)->next;
}

struct usp_error *sample_pool_hold(struct sample_pool *pool, const struct raw_sample *sample)
{
    if (!pool->open) {
        TRY_ALLOC(pool->open = queue_pop(pool->spare, 0) ?: calloc(1, sizeof(struct batch)));
        pool->open->first_moment = pool->open->last_moment = sample->moment;
        pool->open->samples.size = 0;
    }
    struct batch *batch = pool->open;
    raw_sample_store(&batch->samples, sample);
    TRY(buffer_check(&batch->samples));
    batch->first_moment = MIN(batch->first_moment, sample->moment);
    batch->last_moment = MAX(batch->last_moment, sample->moment);
    /* Leaves room for most samples, so that the buffer seldom doubles again. */
    if (batch->samples.size >= BATCH_SIZE - BATCH_SIZE / 16)
        sample_pool_close_batch(pool);
    return NULL;
}

size_t sample_pool_held_size(const struct sample_pool *pool)
{
    return pool->held_size;
}

uint64_t sample_pool_oldest_held(const struct sample_pool *pool)
{
    uint64_t oldest = pool->open ? pool->open->first_moment : UINT64_MAX;
    for (const struct batch *batch = pool->held; batch; batch = batch->next)
        oldest = MIN(oldest, batch->first_moment);
    return oldest;
}

/* Returns how many batches are busy, once that is at most `most`. */
static size_t wait_for_workers(struct sample_pool *pool, size_t most, size_t adding)
{
    HOLD(&pool->mutex);
    while (pool->busy_batches > most)
        pthread_cond_wait(&pool->batch_done, &pool->mutex);
    return pool->busy_batches += adding;
}

static struct usp_error *worker_error(struct sample_pool *pool)
{
    HOLD(&pool->mutex);
    return pool->error ? error_copy(pool->error) : NULL;
}

struct usp_error *sample_pool_release(struct sample_pool *pool, uint64_t until, bool is_live)
{
    size_t room = is_live ? LIVE_BATCHES : BATCHES_PER_WORKER * pool->worker_limit;
    while (pool->held && pool->held->last_moment <= until) {
        /* A worker is added only when the others are busy. */
        if (wait_for_workers(pool, room - 1, 1) > pool->worker_count &&
            pool->worker_count < pool->worker_limit)
            TRY(add_worker(pool));
        struct batch *batch = pool->held;
        if (!(pool->held = TAKE(batch->next)))
            pool->held_end = &pool->held;
        pool->held_size -= sizeof(*batch) + batch->samples.size;
        if (!queue_push(pool->released, batch, NO_DEADLINE))
            free_batches(batch);
    }
    return worker_error(pool);
}

bool sample_pool_is_idle(struct sample_pool *pool)
{
    return !wait_for_workers(pool, SIZE_MAX, 0);
}

void sample_pool_wait(struct sample_pool *pool)
{
    wait_for_workers(pool, 0, 0);
}

struct usp_error *sample_pool_finish(struct sample_pool *pool, struct import_summary *summary)
{
    join_workers(pool);
    for (unsigned i = 0; i < pool->worker_count; i++)
        for (unsigned status = 0; status < STACK_STATUS_COUNT; status++)
            summary_count(summary, status, pool->workers[i].counts.stacks[status]);
    return worker_error(pool);
}

bool sample_pool_has_used(const struct sample_pool *pool, uint32_t binary)
{
    for (unsigned i = 0; i < pool->worker_count; i++)
        if (stack_builder_has_used(pool->workers[i].builder, binary))
            return true;
    return false;
}
