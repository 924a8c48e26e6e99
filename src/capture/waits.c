#include "capture/waits.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/thread.h"
#include "base/vector.h"

/* Lanes meet only when they handle threads of the same shard at the same moment. */
#define SHARD_COUNT 64
#define NAME_SIZE 16
/* How long the other half may still be on its way, though every lane has been flushed since. */
#define PATIENCE (2 * NS_PER_SECOND)

struct half {
    struct sample sample; /* first, so that freeing it frees the half */
    bool is_start;
    uint64_t given_up_at; /* 0 unless a sweep has found that its wait is over */
    char comm[NAME_SIZE], process_name[NAME_SIZE];
    struct frame frames[];
};

struct wait_table {
    struct shard {
        pthread_mutex_t mutex;
        struct map halves;
    } shards[SHARD_COUNT];
};

struct wait_table *wait_table_new(void)
{
    struct wait_table *table = calloc(1, sizeof(*table));
    for (size_t i = 0; table && i < SHARD_COUNT; i++)
        pthread_mutex_init(&table->shards[i].mutex, NULL);
    return table;
}

void wait_table_free(struct wait_table *table)
{
    for (size_t i = 0; table && i < SHARD_COUNT; i++) {
        map_each(entry, &table->shards[i].halves)
            free(entry->pointer);
        map_free(&table->shards[i].halves);
    }
    free(table);
}

/* Takes over `half`. */
static struct usp_error *meet(struct wait_table *table, struct half *half, struct sample **span)
{
    uint32_t tid = half->sample.thread.tid;
    /* A tid has 22 bits, and no thread starts two waits at times that agree in the other 42. */
    uint64_t key = half->sample.time << 22 | tid;
    struct shard *shard = &table->shards[tid % SHARD_COUNT];
    HOLD(&shard->mutex);
    struct half *other = map_get_pointer(&shard->halves, key);
    *span = NULL;
    if (!other || other->is_start == half->is_start) {
        bool is_kept = map_put_pointer(&shard->halves, key, half);
        free(is_kept ? other : half);
        return is_kept ? NULL : error_memory();
    }
    map_remove(&shard->halves, key);
    struct half *start = half->is_start ? half : other, *end = half->is_start ? other : half;
    start->sample.period = end->sample.period;
    free(end);
    *span = &start->sample;
    return NULL;
}

struct usp_error *wait_table_begin(struct wait_table *table, const struct sample *start,
                                   struct sample **span)
{
    struct half *half = malloc(sizeof(*half) + start->depth * sizeof(*half->frames));
    TRY_ALLOC(half);
    half->sample = *start;
    half->is_start = true;
    half->given_up_at = 0;
    half->sample.frames = memcpy(half->frames, start->frames, start->depth * sizeof(*half->frames));
    snprintf(half->comm, NAME_SIZE, "%s", start->thread.comm);
    snprintf(half->process_name, NAME_SIZE, "%s", start->thread.process_name);
    half->sample.thread.comm = half->comm;
    half->sample.thread.process_name = half->process_name;
    return meet(table, half, span);
}

struct usp_error *wait_table_end(struct wait_table *table, int32_t tid, uint64_t start_time,
                                 uint64_t length, struct sample **span)
{
    struct half *half = malloc(sizeof(*half));
    TRY_ALLOC(half);
    *half = (struct half){{.time = start_time, .period = length, .thread.tid = tid}};
    return meet(table, half, span);
}

static bool sweep_shard(struct shard *shard, uint64_t now, wait_check *is_under_way, void *context)
{
    AUTO_VECTOR(uint64_t) keys = {0};
    bool has_doubts = false;
    HOLD(&shard->mutex);
    map_each(entry, &shard->halves) {
        struct half *half = entry->pointer;
        if (!half->given_up_at &&
            !is_under_way(context, half->sample.thread.tid, half->sample.time))
            half->given_up_at = now + PATIENCE;
        if (half->given_up_at && half->given_up_at <= now && vector_push(&keys, entry->key))
            free(half);
        else
            has_doubts |= half->given_up_at != 0;
    }
    vector_each(key, &keys)
        map_remove(&shard->halves, *key);
    return has_doubts;
}

bool wait_table_sweep(struct wait_table *table, uint64_t now, wait_check *is_under_way,
                      void *context)
{
    bool has_doubts = false;
    for (size_t i = 0; i < SHARD_COUNT; i++)
        has_doubts |= sweep_shard(&table->shards[i], now, is_under_way, context);
    return has_doubts;
}
