#include "view/page_samples.h"

#include "analysis/scan.h"
#include "view/page_encoding.h"

/* Each sample of the series stands for as many nanoseconds as its period. */
#define WALL_IS_PERIOD UINT64_MAX

struct series_key {
    uint64_t wall;
    uint32_t event, thread;
    uint16_t wait, is_idle;
    uint32_t is_spans;
};

struct __attribute__((packed)) point {
    uint64_t time; /* from the recording's start */
    uint64_t period;
    uint32_t site;
};

struct series {
    struct series_key key;
    VECTOR(struct point) points;
    bool is_unsorted;
};

struct page_samples {
    struct intern_table threads; /* as they are written */
    VECTOR(struct series) series;
};

struct collector {
    struct page_samples *samples;
    struct page_tree *tree;
    struct page_walk walk;
    struct map thread_ids; /* by recorded_thread.index */
    struct intern_table series_keys;
    uint32_t last_series;
    uint64_t count;
    uint64_t origin, first_time;
};

static void collector_free(struct collector *collector)
{
    page_walk_free(&collector->walk);
    map_free(&collector->thread_ids);
    intern_free(&collector->series_keys);
}

/* Threads that differ only in their labels become one. */
static struct usp_error *find_thread(struct collector *collector,
                                     const struct recorded_thread *thread, uint32_t *id)
{
    bool is_new;
    struct map_entry *entry = map_insert(&collector->thread_ids, thread->index, &is_new);
    TRY_ALLOC(entry);
    if (is_new) {
        CLEANUP(buffer_free) struct buffer written = {0};
        buffer_put_zigzag(&written, thread->info.pid);
        buffer_put_zigzag(&written, thread->info.tid);
        page_put_text(&written, thread->info.comm);
        page_put_text(&written, thread->info.process_name);
        TRY(buffer_check(&written));
        entry->value = intern(&collector->samples->threads, written.data, written.size);
        TRY_ALLOC(entry->value != INTERN_NONE);
    }
    *id = entry->value;
    return NULL;
}

static struct usp_error *find_series(struct collector *collector,
                                     const struct recorded_sample *sample, struct series **series)
{
    uint64_t wall = sample_wall_time(sample);
    struct series_key key = {
        .wall = wall && wall == sample->period ? WALL_IS_PERIOD : wall,
        .event = sample->event->index,
        .wait = sample->wait,
        .is_idle = sample->is_idle,
        .is_spans = sample->event->info.kind == EVENT_OFF_CPU,
    };
    TRY(find_thread(collector, sample->thread, &key.thread));

    __auto_type all = &collector->samples->series;
    if (!all->count || memcmp(&all->items[collector->last_series].key, &key, sizeof(key)) != 0) {
        uint32_t id = intern(&collector->series_keys, &key, sizeof(key));
        TRY_ALLOC(id != INTERN_NONE);
        TRY_ALLOC(id < all->count || vector_push(all, (struct series){key}));
        collector->last_series = id;
    }
    *series = &all->items[collector->last_series];
    return NULL;
}

static struct usp_error *add_sample(void *context, const struct recorded_sample *sample)
{
    struct collector *collector = context;
    if (++collector->count > PAGE_MAX_SAMPLES)
        return page_too_large(PAGE_MAX_SAMPLES, "samples");
    struct series *series;
    uint32_t site;
    TRY(find_series(collector, sample, &series));
    TRY(page_tree_add(collector->tree, &collector->walk, sample, &site));

    /* Under --time, the weight of a span is the part inside the range, which starts no earlier. */
    uint64_t time = MAX(sample->time, collector->first_time) - collector->origin;
    if (series->points.count && time < vector_last(&series->points)->time)
        series->is_unsorted = true;
    TRY_ALLOC(vector_push(&series->points, (struct point){time, sample->weight, site}));
    return NULL;
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return COMPARE(a->time, b->time);
}

struct usp_error *page_samples_collect(struct selection *selection, struct page_tree *tree,
                                       struct page_samples **result)
{
    AUTO(page_samples) *samples = calloc(1, sizeof(*samples));
    TRY_ALLOC(samples);
    uint64_t origin = recording_time_range(selection_recording(selection)).first;
    CLEANUP(collector_free)
    struct collector collector = {
        .samples = samples,
        .tree = tree,
        .origin = origin,
        .first_time = MAX(selection_time_range(selection).first, origin),
    };
    TRY(scan_samples(selection, add_sample, &collector));
    vector_each(series, &samples->series) {
        if (series->is_unsorted)
            vector_sort(&series->points, compare_points);
    }
    *result = TAKE(samples);
    return NULL;
}

void page_samples_free(struct page_samples *samples)
{
    if (!samples)
        return;
    intern_free(&samples->threads);
    vector_each(series, &samples->series)
        vector_free(&series->points);
    vector_free(&samples->series);
    free(samples);
}

static void put_head(const struct series *series, struct buffer *out)
{
    buffer_put_varint(out, series->key.event);
    buffer_put_varint(out, series->points.count);
    buffer_put_varint(out, series->key.thread);
    buffer_put_varint(out, series->key.wait);
    buffer_put_varint(out, series->key.is_idle);
}

/* A range cuts a span, so its start must be exact; a sample is only inside or outside. */
static void put_times(const struct series *series, struct buffer *out)
{
    uint64_t previous = 0;
    vector_each(point, &series->points) {
        uint64_t time = series->key.is_spans ? point->time : point->time / PAGE_TIME_STEP;
        buffer_put_varint(out, time - previous);
        previous = time;
    }
}

/* A thread's next stack is often near its last one, and preorder keeps near stacks together. */
static void put_stacks(const struct series *series, const index_list *site_numbers,
                       struct buffer *out)
{
    int64_t previous = 0;
    vector_each(point, &series->points) {
        int64_t site = site_numbers->items[point->site];
        buffer_put_zigzag(out, site - previous);
        previous = site;
    }
}

static void put_weights(const struct series *series, struct buffer *out)
{
    bool is_constant = true;
    vector_each(point, &series->points)
        is_constant &= point->period == series->points.items[0].period;
    buffer_put_varint(out, is_constant);
    vector_each(point, &series->points) {
        buffer_put_varint(out, point->period);
        if (is_constant)
            break;
    }
    buffer_put_varint(out, series->key.wall == WALL_IS_PERIOD);
    if (series->key.wall != WALL_IS_PERIOD)
        buffer_put_varint(out, series->key.wall);
}

void page_samples_put(const struct page_samples *samples, const index_list *site_numbers,
                      struct buffer *out)
{
    buffer_put_varint(out, samples->threads.keys.count);
    vector_each(thread, &samples->threads.keys)
        buffer_put(out, thread->data, thread->size);
    buffer_put_varint(out, samples->series.count);
    vector_each(series, &samples->series)
        put_head(series, out);
    vector_each(series, &samples->series)
        put_times(series, out);
    vector_each(series, &samples->series)
        put_stacks(series, site_numbers, out);
    vector_each(series, &samples->series)
        put_weights(series, out);
}
