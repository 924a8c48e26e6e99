#include "spool/sample_decoder.h"

#include "base/text.h"
#include "spool/stack_model.h"

#define CACHE_SIZE (1u << 16)
/* Segments of fewer samples are not worth the cache's memory. */
#define CACHED_SEGMENT_SAMPLES 20000

/* Spares the recording's lock for frames that an earlier segment had. */
struct cached_location {
    struct frame frame;
    const struct recorded_source *source;
    const struct location *location;
};

struct sample_decoder {
    struct recording *recording;
    bool hides_inlines;
    uint64_t generation; /* of the recording's names, when they were looked up */
    struct cached_location *cache;
    struct opener opener;

    /* The segment. */
    const struct recorded_source *source;
    bool wants_cache;
    uint32_t sequence, miss_count;
    VECTOR(const struct recorded_thread *) threads;
    /* By number, and apart, since most locations call nothing. */
    VECTOR(struct step_list) callees;
    VECTOR(const struct location *) locations;
    VECTOR(struct frame) frames;
    step_pool pool;

    /* The chunk. */
    struct chunk *chunk;
    struct cursor columns[SAMPLE_COLUMN_COUNT];
    uint32_t left_in_chunk, left_in_run;
    uint64_t interval, expected_time;
    bool is_idle_task;

    /* The running stack, outermost first. numbers[0] is location 0, the caller of all. */
    uint32_t step_count, stack_capacity;
    uint32_t busy_depth; /* so many outer frames are known to be outside the idle loop */
    uint32_t *numbers;
    const struct location **stack;
    struct recorded_sample sample;
};

struct sample_decoder *sample_decoder_new(struct recording *recording, bool hides_inlines)
{
    struct sample_decoder *decoder = calloc(1, sizeof(*decoder));
    if (decoder) {
        decoder->recording = recording;
        decoder->hides_inlines = hides_inlines;
    }
    return decoder;
}

void sample_decoder_free(struct sample_decoder *decoder)
{
    if (!decoder)
        return;
    chunk_release(decoder->chunk);
    opener_free(&decoder->opener);
    vector_free(&decoder->threads);
    vector_free(&decoder->callees);
    vector_free(&decoder->locations);
    vector_free(&decoder->frames);
    vector_free(&decoder->pool);
    free(decoder->cache);
    free(decoder->numbers);
    free(decoder->stack);
    free(decoder);
}

void sample_decoder_start(struct sample_decoder *decoder, const struct stored_segment *segment)
{
    /* Only a decoder that goes on to a second segment can gain from the cache. */
    decoder->wants_cache = decoder->source && segment->public.stored_count > CACHED_SEGMENT_SAMPLES;
    decoder->source = segment->public.source;
    decoder->sample = (struct recorded_sample){
        .event = segment->public.event, .layout = segment->layout, .stack = decoder->stack};
    decoder->sequence = decoder->miss_count = decoder->left_in_chunk = 0;
    decoder->threads.count = decoder->locations.count = decoder->frames.count = 0;
    decoder->callees.count = decoder->pool.count = 0;
}

uint32_t sample_decoder_sequence(const struct sample_decoder *decoder)
{
    return decoder->sequence;
}

uint32_t sample_decoder_samples_left(const struct sample_decoder *decoder)
{
    return decoder->left_in_chunk;
}

static struct usp_error *locate(struct sample_decoder *decoder, uint32_t number)
{
    const struct frame *frame = &decoder->frames.items[number];
    struct cached_location uncached = {0}, *cached = &uncached;
    if (decoder->cache)
        cached =
            &decoder->cache[hash_u64(frame->offset + ((uint64_t)frame->binary << 40)) % CACHE_SIZE];
    if (cached->source != decoder->source || memcmp(&cached->frame, frame, sizeof(*frame)) != 0) {
        const struct location *location;
        TRY(recording_locate(decoder->recording, decoder->source, frame, &location));
        *cached = (struct cached_location){*frame, decoder->source,
                                           decoder->hides_inlines ? location->plain : location};
    }
    decoder->locations.items[number] = cached->location;
    return NULL;
}

/* On a live source, names follow the samples that need them. */
static struct usp_error *catch_up_with_names(struct sample_decoder *decoder)
{
    if (decoder->generation != decoder->recording->generation) {
        free(TAKE(decoder->cache));
        for (uint32_t number = 1; number < decoder->locations.count; number++)
            TRY(locate(decoder, number));
        decoder->generation = decoder->recording->generation;
    }
    if (decoder->wants_cache && !decoder->cache)
        TRY_ALLOC(decoder->cache = calloc(CACHE_SIZE, sizeof(*decoder->cache)));
    return NULL;
}

static struct usp_error *grow_stack(struct sample_decoder *decoder)
{
    if (decoder->stack_capacity == MAX_STACK_DEPTH)
        return error_malformed();
    uint32_t capacity = decoder->stack_capacity * 4 + 255;
    capacity = MIN(capacity, MAX_STACK_DEPTH);
    uint32_t *numbers = reallocarray(decoder->numbers, capacity + 1, sizeof(*numbers));
    TRY_ALLOC(numbers);
    decoder->numbers = numbers;
    numbers[0] = 0;
    const struct location **stack = reallocarray(decoder->stack, capacity, sizeof(*stack));
    TRY_ALLOC(stack);
    decoder->sample.stack = decoder->stack = stack;
    decoder->stack_capacity = capacity;
    return NULL;
}

static struct usp_error *read_threads(struct sample_decoder *decoder)
{
    for (struct cursor *column = &decoder->columns[COLUMN_THREADS]; cursor_left(column);) {
        const struct recorded_thread *thread;
        if (decoder->threads.count == MAX_SEGMENT_THREADS)
            return error_malformed();
        TRY(store_find_thread(decoder->recording, decoder->source, cursor_blob(column), &thread));
        TRY_ALLOC(vector_push(&decoder->threads, thread));
    }
    return NULL;
}

struct usp_error *sample_decoder_open(struct sample_decoder *decoder, struct chunk *chunk)
{
    chunk_release(decoder->chunk);
    decoder->chunk = chunk_retain(chunk);
    decoder->left_in_chunk = chunk->header.count;
    decoder->left_in_run = 0;
    if (chunk->header.count > MAX_CHUNK_SAMPLES)
        return error_malformed();
    if (!decoder->sequence++)
        TRY_ALLOC(vector_resize(&decoder->locations, 1) && vector_resize(&decoder->frames, 1) &&
                  vector_resize(&decoder->callees, 1) && vector_reserve(&decoder->pool, 1));
    if (!decoder->stack_capacity)
        TRY(grow_stack(decoder));
    TRY(catch_up_with_names(decoder));
    TRY(opener_open(&decoder->opener, chunk, decoder->columns, SAMPLE_COLUMN_COUNT));
    TRY(read_threads(decoder));
    decoder->interval = cursor_varint(&decoder->columns[COLUMN_RUNS]);
    decoder->step_count = 1;
    decoder->sample.period = 0;
    if (decoder->columns[COLUMN_TIME_LOW].size != chunk->header.count ||
        decoder->columns[COLUMN_CHOICES].size > MAX_CHUNK_CHOICES)
        return error_malformed();
    return NULL;
}

static struct usp_error *read_new_location(struct sample_decoder *decoder, uint64_t kind,
                                           uint32_t neighbour)
{
    struct frame frame = decoder->frames.items[neighbour];
    uint64_t binary = kind >> MISS_BINARY_SHIFT;
    if (binary)
        frame = (struct frame){.binary = binary - 1};
    frame.offset += cursor_zigzag(&decoder->columns[COLUMN_NEW_OFFSETS]);
    frame.is_return = !!(kind & MISS_IS_RETURN);
    if (decoder->columns[COLUMN_NEW_OFFSETS].failed ||
        decoder->frames.count > MAX_SEGMENT_LOCATIONS)
        return error_malformed();
    TRY_ALLOC(vector_push(&decoder->frames, frame) && vector_push(&decoder->locations, NULL) &&
              vector_push(&decoder->callees, (struct step_list){0}));
    return locate(decoder, decoder->frames.count - 1);
}

static struct usp_error *read_miss(struct sample_decoder *decoder, uint32_t caller, uint32_t *step)
{
    uint64_t kind = cursor_varint(&decoder->columns[COLUMN_NEW_KINDS]);
    uint64_t number = decoder->frames.count;
    if (kind & MISS_IS_NEW)
        TRY(read_new_location(decoder, kind,
                              step_list_neighbour(&decoder->callees.items[caller], caller)));
    else
        number = cursor_varint(&decoder->columns[COLUMN_KNOWN]);
    *step = number << 1 | (kind & MISS_IS_LAST);
    if (number >= decoder->frames.count || (!number && (caller || *step != EMPTY_STACK_STEP)) ||
        decoder->columns[COLUMN_NEW_KINDS].failed || decoder->columns[COLUMN_KNOWN].failed ||
        ++decoder->miss_count > MAX_SEGMENT_MISSES)
        return error_malformed();
    TRY_ALLOC(step_list_learn(&decoder->callees.items[caller], &decoder->pool, *step));
    return NULL;
}

/* Follows choices for as long as they hit and the stack has room. Returns the last step, or 0. */
static inline uint32_t follow_choices(struct sample_decoder *decoder, uint32_t *depth_at)
{
    /* In locals, which the stores below cannot be taken to change. */
    struct cursor *column = &decoder->columns[COLUMN_CHOICES];
    struct step_list *callees = decoder->callees.items;
    const struct location *const *locations = decoder->locations.items;
    const struct location **stack = decoder->stack;
    uint32_t *numbers = decoder->numbers, step = 0;
    size_t depth = *depth_at, room = decoder->stack_capacity - depth;
    const uint8_t *choice = column->data + column->position;
    const uint8_t *end = choice + MIN(cursor_left(column), room);
    struct step_list *list = &callees[numbers[depth]];
    while (LIKELY(choice < end && *choice < list->length)) {
        step = step_list_take(list, &decoder->pool, *choice++);
        list = &callees[step_location(step)];
        stack[depth] = locations[step_location(step)];
        numbers[++depth] = step_location(step);
        if (step_is_last(step))
            break;
    }
    column->position = choice - column->data;
    *depth_at = depth;
    return step;
}

/* Deals with whatever stopped follow_choices. `*step` is 0 if it only made room. */
__attribute__((noinline)) static struct usp_error *take_other_step(struct sample_decoder *decoder,
                                                                   uint32_t depth, uint32_t *step)
{
    *step = 0;
    if (depth == decoder->stack_capacity)
        return grow_stack(decoder);
    uint32_t caller = decoder->numbers[depth];
    if (decoder->callees.items[caller].length &&
        cursor_u8(&decoder->columns[COLUMN_CHOICES]) != CHOICE_MISS)
        return error_malformed();
    TRY(read_miss(decoder, caller, step));
    decoder->stack[depth] = decoder->locations.items[step_location(*step)];
    decoder->numbers[depth + 1] = step_location(*step);
    return NULL;
}

static struct usp_error *read_stack(struct sample_decoder *decoder)
{
    uint64_t pops = cursor_varint(&decoder->columns[COLUMN_POPS]);
    if (UNLIKELY(pops >= decoder->step_count))
        return error_malformed();
    uint32_t depth = decoder->sample.shared_depth = decoder->step_count - 1 - pops;
    while (UNLIKELY(!step_is_last(follow_choices(decoder, &depth)))) {
        uint32_t step;
        TRY(take_other_step(decoder, depth, &step));
        depth += step != 0;
        if (step_is_last(step))
            break;
    }
    decoder->step_count = depth;
    decoder->sample.depth = decoder->numbers[depth] ? depth : 0;
    return NULL;
}

static struct usp_error *read_run(struct sample_decoder *decoder)
{
    uint64_t thread = cursor_varint(&decoder->columns[COLUMN_RUNS]);
    uint64_t count = cursor_varint(&decoder->columns[COLUMN_RUNS]);
    if (thread >= decoder->threads.count || !count || count > decoder->left_in_chunk)
        return error_malformed();
    decoder->sample.thread = decoder->threads.items[thread];
    const struct thread_info *info = &decoder->sample.thread->info;
    decoder->is_idle_task = !info->tid || starts_with(info->comm, "swapper");
    decoder->left_in_run = count;
    decoder->expected_time = decoder->chunk->header.first_time;
    decoder->busy_depth = 0;
    return NULL;
}

static bool is_in_idle_loop(struct sample_decoder *decoder)
{
    const struct recorded_sample *sample = &decoder->sample;
    uint32_t depth = MIN(decoder->busy_depth, sample->shared_depth);
    while (depth < sample->depth && !sample->stack[depth]->is_idle)
        depth++;
    decoder->busy_depth = depth;
    return depth < sample->depth;
}

struct usp_error *sample_decoder_next(struct sample_decoder *decoder, struct recorded_sample **next)
{
    struct cursor *columns = decoder->columns;
    struct recorded_sample *sample = &decoder->sample;
    *next = NULL;
    if (UNLIKELY(!decoder->left_in_chunk))
        return NULL;
    if (UNLIKELY(!decoder->left_in_run))
        TRY(read_run(decoder));
    TRY(read_stack(decoder));

    uint64_t surprise = cursor_varint(&columns[COLUMN_TIME_HIGH]) << 8;
    surprise |= cursor_u8(&columns[COLUMN_TIME_LOW]);
    sample->time = decoder->expected_time + zigzag_decode(surprise);
    decoder->expected_time = sample->time + decoder->interval;
    sample->cpu = (int32_t)(cursor_varint(&columns[COLUMN_CPUS]) - 1);
    sample->period += cursor_zigzag(&columns[COLUMN_PERIODS]);
    sample->weight = sample->count = sample->layout->is_aggregated ? sample->period : 1;
    uint64_t state = cursor_varint(&columns[COLUMN_STATES]);
    uint64_t wait = state >> STATE_WAIT_SHIFT & STATE_WAIT_MASK;
    sample->status = MIN(state >> STATE_STATUS_SHIFT, STACK_STATUS_COUNT);
    sample->wait = wait <= WAIT_PREEMPTED ? wait : WAIT_SLEEPING;
    sample->is_idle = (decoder->is_idle_task && is_in_idle_loop(decoder)) || (state & STATE_IDLE);
    sample->extra = (struct bytes){0};
    if (columns[COLUMN_EXTRA_SIZES].size) {
        size_t size = cursor_varint(&columns[COLUMN_EXTRA_SIZES]);
        sample->extra = (struct bytes){cursor_take(&columns[COLUMN_EXTRA], size), size};
    }

    /* Filters and merges rely on the header's range. */
    const struct chunk_header *header = &decoder->chunk->header;
    if (UNLIKELY(columns[COLUMN_TIME_HIGH].failed | columns[COLUMN_CPUS].failed |
                 columns[COLUMN_PERIODS].failed | columns[COLUMN_STATES].failed |
                 columns[COLUMN_POPS].failed | columns[COLUMN_EXTRA_SIZES].failed |
                 columns[COLUMN_EXTRA].failed |
                 (sample->time - header->first_time > header->last_time - header->first_time)))
        return error_malformed();
    decoder->left_in_run--;
    decoder->left_in_chunk--;
    *next = sample;
    return NULL;
}
