/*
 * A sample costs only the frames that differ from the one before. Those are gathered, and a batch
 * of them is a tree in preorder: one pass backwards gives each frame the weight below it, and one
 * forwards adds that to its rows. Neither has a branch that depends on the stacks' shape.
 */
#include "analysis/flat_table.h"

#include "analysis/scan.h"
#include "base/intern.h"

#define CACHE_LINE 64
#define BATCH_SIZE 512

struct counter {
    uint64_t total, self;
    uint32_t height; /* at which it is outermost on the stack, if it still is there */
    uint32_t frame_key;
};

/* A location's frame keys, outermost first: the only one, or else where they are in `inlined`. */
struct key_span {
    uint32_t first, count;
};

struct pushed_frame {
    const struct location *location; /* NULL for a sample without frames */
    uint32_t depth, sample_key;
    uint64_t self, total;
    struct key_span span; /* zero unless known and enough to find the counters */
};

struct worker {
    struct recording *recording;
    unsigned keys;
    struct totals totals;
    struct intern_table sample_keys, frame_keys;
    VECTOR(struct key_span) spans; /* by location */
    VECTOR(uint32_t) inlined;
    /* Without sample keys, a counter's index is its frame key's id. */
    VECTOR(struct counter) counters;
    struct map counter_of_keys;

    struct sample_key sample_key;
    uint32_t sample_key_id;
    VECTOR(struct pushed_frame) batch; /* starts with a whole stack */
    VECTOR(uint64_t) callee_weights;   /* by depth; all 0 between batches */
    VECTOR(uint32_t) stack;            /* of counters */
    VECTOR(uint32_t) heights;          /* of that stack, by depth */
    char keeps_workers_apart[CACHE_LINE];
};

static void worker_free(struct worker *worker)
{
    intern_free(&worker->sample_keys);
    intern_free(&worker->frame_keys);
    vector_free(&worker->spans);
    vector_free(&worker->inlined);
    vector_free(&worker->counters);
    map_free(&worker->counter_of_keys);
    vector_free(&worker->batch);
    vector_free(&worker->callee_weights);
    vector_free(&worker->stack);
    vector_free(&worker->heights);
}

static bool is_keyed_by(const struct worker *worker, enum sort_key key)
{
    return worker->keys & KEY_BIT(key);
}

static bool has_sample_keys(const struct worker *worker)
{
    return worker->keys & ~FRAME_KEYS;
}

static struct usp_error *number_frame_key(struct worker *worker, const struct frame_key *key,
                                          uint32_t *id)
{
    TRY_ALLOC((*id = intern(&worker->frame_keys, key, sizeof(*key))) != INTERN_NONE);
    if (!has_sample_keys(worker) && *id == worker->counters.count)
        TRY_ALLOC(vector_push(&worker->counters, (struct counter){.frame_key = *id}));
    return NULL;
}

static struct usp_error *learn_location(struct worker *worker, const struct location *location)
{
    if (location->index >= worker->spans.count)
        TRY_ALLOC(vector_resize(&worker->spans, (size_t)location->index + 1));
    bool sees_inlines = is_keyed_by(worker, KEY_FUNCTION) || is_keyed_by(worker, KEY_LINE);
    struct key_span span = {worker->inlined.count, sees_inlines ? location->position_count : 1};
    for (uint32_t i = 0; i < span.count; i++) {
        const struct position *position = &location->positions[i];
        struct frame_key key = {
            .binary = location->binary,
            .function = is_keyed_by(worker, KEY_FUNCTION) ? position->function : NULL,
            .file = is_keyed_by(worker, KEY_LINE) ? position->file : NULL,
            .line = is_keyed_by(worker, KEY_LINE) ? position->line : 0,
            .address = is_keyed_by(worker, KEY_ADDRESS) ? location->address : 0,
        };
        uint32_t id;
        TRY(number_frame_key(worker, &key, &id));
        if (span.count == 1)
            span.first = id;
        else
            TRY_ALLOC(vector_push(&worker->inlined, id));
    }
    worker->spans.items[location->index] = span;
    return NULL;
}

static struct usp_error *find_span(struct worker *worker, const struct location *location,
                                   struct key_span *span)
{
    if (!location) {
        struct frame_key key = {0};
        if (worker->keys & FRAME_KEYS)
            key.binary = recording_binary(worker->recording, 0);
        span->count = 1;
        return number_frame_key(worker, &key, &span->first);
    }
    if (location->index >= worker->spans.count || !worker->spans.items[location->index].count)
        TRY(learn_location(worker, location));
    *span = worker->spans.items[location->index];
    return NULL;
}

/* Turns the id of a frame key into the index of its counter under a sample key. */
static struct usp_error *find_counter(struct worker *worker, uint64_t sample_key, uint32_t *index)
{
    uint64_t keys = sample_key << 32 | *index;
    const struct map_entry *entry = map_find(&worker->counter_of_keys, keys);
    if (!entry)
        TRY_ALLOC(map_put(&worker->counter_of_keys, keys, worker->counters.count) &&
                  vector_push(&worker->counters, (struct counter){.frame_key = *index}));
    *index = entry ? entry->value : worker->counters.count - 1;
    return NULL;
}

/* Puts a counter on the stack. A recursive call adds nothing: the outer one has its weight. */
static inline void enter(struct counter *counters, uint32_t *stack, uint32_t height, uint32_t index,
                         uint64_t total)
{
    struct counter *counter = &counters[index];
    uint64_t if_outermost =
        (uint64_t)((counter->height < height) & (stack[counter->height] == index)) - 1;
    counter->height ^= (counter->height ^ height) & if_outermost;
    counter->total += total & if_outermost;
    stack[height] = index;
}

/* Any frame: also one that is new, has inlined functions or a sample key. */
static struct usp_error *count_frame(struct worker *worker, const struct pushed_frame *frame)
{
    struct key_span span;
    TRY(find_span(worker, frame->location, &span));
    uint32_t height = worker->heights.items[frame->depth], index = 0;
    if (height + span.count > worker->stack.count)
        TRY_ALLOC(vector_resize(&worker->stack, height + span.count));
    for (uint32_t i = 0; i < span.count; i++) {
        index = span.count == 1 ? span.first : worker->inlined.items[span.first + i];
        if (has_sample_keys(worker))
            TRY(find_counter(worker, frame->sample_key, &index));
        enter(worker->counters.items, worker->stack.items, height++, index, frame->total);
    }
    worker->counters.items[index].self += frame->self;
    worker->heights.items[frame->depth + 1] = height;
    return NULL;
}

/* The same for as long as the frames are plain ones. Returns the first that is not. */
static const struct pushed_frame *count_plain_frames(const struct worker *worker,
                                                     const struct pushed_frame *frame,
                                                     const struct pushed_frame *end)
{
    struct counter *counters = worker->counters.items;
    uint32_t *stack = worker->stack.items, *heights = worker->heights.items;
    size_t room = worker->stack.count;
    for (; frame < end; frame++) {
        struct key_span span = frame->span;
        uint32_t height = heights[frame->depth];
        if (span.count != 1 || height == room)
            break;
        heights[frame->depth + 1] = height + 1;
        enter(counters, stack, height, span.first, frame->total);
        counters[span.first].self += frame->self;
    }
    return frame;
}

static struct usp_error *count_batch(struct worker *worker)
{
    if (!worker->batch.count)
        return NULL;
    struct pushed_frame *first = worker->batch.items, *end = first + worker->batch.count;
    uint64_t *callee_weights = worker->callee_weights.items;
    const struct key_span *spans = worker->spans.items;
    size_t span_count = has_sample_keys(worker) ? 0 : worker->spans.count;
    for (struct pushed_frame *frame = end; frame-- > first;) {
        uint64_t *weights = &callee_weights[frame->depth];
        weights[0] += frame->total = frame->self + weights[1];
        weights[1] = 0;
        if (LIKELY(frame->location && frame->location->index < span_count))
            frame->span = spans[frame->location->index];
    }
    callee_weights[0] = worker->batch.count = 0;
    for (const struct pushed_frame *frame = first;
         (frame = count_plain_frames(worker, frame, end)) < end;)
        TRY(count_frame(worker, frame++));
    return NULL;
}

static struct sample_key sample_key_of(const struct worker *worker,
                                       const struct recorded_sample *sample)
{
    const struct thread_info *thread = &sample->thread->info;
    bool by_process = is_keyed_by(worker, KEY_PROCESS), by_thread = is_keyed_by(worker, KEY_THREAD);
    return (struct sample_key){
        .host = is_keyed_by(worker, KEY_HOST) ? sample->thread->source->host : NULL,
        .event = is_keyed_by(worker, KEY_EVENT) ? sample->event : NULL,
        .process_name = by_process ? thread->process_name : NULL,
        .comm = by_thread || is_keyed_by(worker, KEY_COMM) ? thread->comm : NULL,
        .pid = by_process ? thread->pid : 0,
        .tid = by_thread ? thread->tid : 0,
        .cpu = is_keyed_by(worker, KEY_CPU) ? sample->cpu : 0,
        .wait = is_keyed_by(worker, KEY_STATE) ? sample->wait : WAIT_NONE,
    };
}

/* No frame is shared across a change of key. */
static struct usp_error *follow_sample_key(struct worker *worker,
                                           const struct recorded_sample *sample, uint32_t *shared)
{
    struct sample_key key = sample_key_of(worker, sample);
    if (worker->sample_keys.keys.count && !memcmp(&key, &worker->sample_key, sizeof(key)))
        return NULL;
    *shared = 0;
    worker->sample_key = key;
    worker->sample_key_id = intern(&worker->sample_keys, &key, sizeof(key));
    TRY_ALLOC(worker->sample_key_id != INTERN_NONE);
    return NULL;
}

/* Batches are long enough to pay for starting with a whole stack. */
static struct usp_error *start_batch(struct worker *worker, uint32_t depth)
{
    TRY(count_batch(worker));
    size_t levels = MAX(worker->heights.count, depth + 1);
    TRY_ALLOC(vector_reserve(&worker->batch, BATCH_SIZE + 4 * (size_t)depth) &&
              vector_resize(&worker->callee_weights, levels) &&
              vector_resize(&worker->heights, levels));
    return NULL;
}

static struct usp_error *add_sample(void *context, const struct recorded_sample *sample)
{
    static const struct location *const no_frames[] = {NULL};
    struct worker *worker = context;
    bool has_frames = (worker->keys & FRAME_KEYS) && sample->depth;
    const struct location *const *stack = has_frames ? sample->stack : no_frames;
    uint32_t depth = has_frames ? sample->depth : 1;
    uint32_t shared = MIN(sample->shared_depth, depth - 1);
    if (has_sample_keys(worker)) {
        uint32_t still_shared = shared;
        TRY(follow_sample_key(worker, sample, &still_shared));
        shared = still_shared;
    }
    if (UNLIKELY(worker->batch.count + depth - shared > worker->batch.capacity ||
                 depth >= worker->heights.count)) {
        TRY(start_batch(worker, depth));
        shared = 0;
    }
    struct pushed_frame *frame = worker->batch.items + worker->batch.count;
    uint32_t sample_key = worker->sample_key_id;
    for (uint32_t i = shared; i < depth; i++) {
        __builtin_prefetch(stack[i]);
        *frame++ = (struct pushed_frame){stack[i], i, sample_key};
    }
    frame[-1].self = sample->weight;
    worker->batch.count += depth - shared;
    totals_add_sample(&worker->totals, sample);
    return NULL;
}

static struct usp_error *add_row(struct flat_table *table, struct intern_table *row_keys,
                                 const struct worker *worker, const void *sample_key, size_t index)
{
    const struct counter *counter = &worker->counters.items[index];
    struct flat_row row = {0};
    memcpy(&row.sample, sample_key, sizeof(row.sample));
    memcpy(&row.frame, worker->frame_keys.keys.items[counter->frame_key].data, sizeof(row.frame));
    uint32_t id = intern(row_keys, &row, offsetof(struct flat_row, self));
    TRY_ALLOC(id != INTERN_NONE && (id < table->rows.count || vector_push(&table->rows, row)));
    table->rows.items[id].self += counter->self;
    table->rows.items[id].total += counter->total;
    return NULL;
}

static struct usp_error *collect(struct flat_table *table, struct intern_table *row_keys,
                                 struct worker *worker)
{
    TRY(count_batch(worker));
    totals_add(&table->totals, &worker->totals);
    map_each(entry, &worker->counter_of_keys)
        TRY(add_row(table, row_keys, worker, worker->sample_keys.keys.items[entry->key >> 32].data,
                    entry->value));
    for (size_t i = 0; !has_sample_keys(worker) && i < worker->counters.count; i++)
        TRY(add_row(table, row_keys, worker, &(struct sample_key){0}, i));
    return NULL;
}

static int compare_texts(const char *a, const char *b)
{
    return a == b ? 0 : strcmp(a ? a : "", b ? b : "");
}

static int compare_sample_keys(const struct sample_key *a, const struct sample_key *b)
{
    return compare_texts(a->host, b->host)
               ?: COMPARE(a->event ? a->event->index : 0, b->event ? b->event->index : 0)
               ?: COMPARE(a->pid, b->pid)
               ?: COMPARE(a->tid, b->tid)
               ?: compare_texts(a->process_name, b->process_name)
               ?: compare_texts(a->comm, b->comm)
               ?: COMPARE(a->cpu, b->cpu) ?: COMPARE(a->wait, b->wait);
}

static int compare_frame_keys(const struct frame_key *a, const struct frame_key *b)
{
    static const struct function nothing;
    const struct function *one = a->function ?: &nothing, *other = b->function ?: &nothing;
    return compare_texts(one->name, other->name)
               ?: compare_texts(one->module, other->module)
               ?: COMPARE(a->binary ? a->binary->index : 0, b->binary ? b->binary->index : 0)
               ?: compare_texts(a->file, b->file)
               ?: COMPARE(a->line, b->line) ?: COMPARE(a->address, b->address);
}

static int compare_by_self(const void *left, const void *right)
{
    const struct flat_row *a = left, *b = right;
    return COMPARE(b->self, a->self)
               ?: COMPARE(b->total, a->total)
               ?: compare_sample_keys(&a->sample, &b->sample)
               ?: compare_frame_keys(&a->frame, &b->frame);
}

static int compare_by_total(const void *left, const void *right)
{
    const struct flat_row *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: compare_by_self(a, b);
}

struct usp_error *flat_table_build(struct flat_table *table, struct selection *selection,
                                   unsigned keys, bool orders_by_total)
{
    unsigned count = scan_worker_count(selection);
    AUTO_FREE struct worker *workers = calloc(count, sizeof(*workers));
    TRY_ALLOC(workers);
    for (unsigned i = 0; i < count; i++)
        workers[i] = (struct worker){selection_recording(selection), keys};
    struct usp_error *error =
        scan_in_parallel(selection, add_sample, workers, sizeof(*workers), count);
    CLEANUP(intern_free) struct intern_table row_keys = {0};
    for (unsigned i = 0; i < count; i++) {
        if (!error)
            error = collect(table, &row_keys, &workers[i]);
        worker_free(&workers[i]);
    }
    vector_sort(&table->rows, orders_by_total ? compare_by_total : compare_by_self);
    return error;
}

void flat_table_free(struct flat_table *table)
{
    vector_free(&table->rows);
}
