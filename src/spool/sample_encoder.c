#include "spool/sample_encoder.h"

#include "base/clock.h"
#include "base/intern.h"
#include "spool/location_index.h"
#include "spool/stack_model.h"

#define FULL_CHUNK_SAMPLES (1u << 15)
#define FULL_CHUNK_STEPS (1u << 19)
#define FULL_CHUNK_EXTRA (1u << 20)
#define FULL_SEGMENT_SAMPLES (1u << 19)
#define FULL_SEGMENT_THREADS (1u << 15)
#define FULL_SEGMENT_LOCATIONS (1u << 17)
#define FULL_SEGMENT_MISSES (1u << 20)
#define FULL_SEGMENT_TIME (64 * NS_PER_SECOND)
#define FEW_THREADS 4096
#define NO_SAMPLE UINT32_MAX
#define INTERVAL_PROBES 31

_Static_assert(FULL_SEGMENT_LOCATIONS + FULL_CHUNK_STEPS + MAX_STACK_DEPTH <= MAX_SEGMENT_LOCATIONS,
               "a full chunk must not take a segment over the readers' limit");

/* Samples wait for their chunk's end, because they are coded thread by thread. */
struct held_sample {
    uint64_t time, period;
    uint32_t next; /* of the same thread */
    uint32_t cpu, state;
    uint32_t first_step, step_count; /* outermost first */
    uint32_t extra_start, extra_size;
};

struct run {
    uint32_t thread;
    uint32_t first, last, count;
};

struct known_location {
    struct step_list callees;
    uint32_t number; /* as the decoder counts; 0 until it is written */
};

struct sample_encoder {
    struct chunk_header header; /* of the next chunk */
    uint64_t sample_count, miss_count, first_time, last_time;

    struct intern_table threads;    /* in their stored form */
    VECTOR(uint32_t) run_of_thread; /* plus 1 */
    struct buffer thread_key;

    VECTOR(struct frame) frames;
    VECTOR(struct known_location) locations;
    struct location_index index;
    uint32_t written_count, announced_count;
    step_pool pool;

    VECTOR(struct held_sample) samples;
    VECTOR(struct run) runs;
    VECTOR(uint32_t) steps;
    struct buffer extra;
    struct buffer columns[SAMPLE_COLUMN_COUNT];
};

struct sample_encoder *sample_encoder_new(const struct chunk_header *header)
{
    struct sample_encoder *encoder = calloc(1, sizeof(*encoder));
    if (!encoder)
        return NULL;
    encoder->header = *header;
    encoder->announced_count = 1;
    encoder->first_time = UINT64_MAX;
    if (vector_resize(&encoder->frames, 1) && vector_resize(&encoder->locations, 1) &&
        vector_reserve(&encoder->pool, 1))
        return encoder;
    sample_encoder_free(encoder);
    return NULL;
}

void sample_encoder_free(struct sample_encoder *encoder)
{
    if (!encoder)
        return;
    intern_free(&encoder->threads);
    vector_free(&encoder->run_of_thread);
    buffer_free(&encoder->thread_key);
    vector_free(&encoder->frames);
    vector_free(&encoder->locations);
    location_index_free(&encoder->index);
    vector_free(&encoder->pool);
    vector_free(&encoder->samples);
    vector_free(&encoder->runs);
    vector_free(&encoder->steps);
    buffer_free(&encoder->extra);
    for (unsigned i = 0; i < SAMPLE_COLUMN_COUNT; i++)
        buffer_free(&encoder->columns[i]);
    free(encoder);
}

bool sample_encoder_holds_samples(const struct sample_encoder *encoder)
{
    return encoder->samples.count;
}

bool sample_encoder_chunk_is_full(const struct sample_encoder *encoder)
{
    return encoder->samples.count >= FULL_CHUNK_SAMPLES ||
           encoder->steps.count >= FULL_CHUNK_STEPS ||
           encoder->extra.size + encoder->columns[COLUMN_THREADS].size >= FULL_CHUNK_EXTRA;
}

/* Where processes are short, most of the threads that a segment knows have exited. */
static bool holds_mostly_past_threads(const struct sample_encoder *encoder)
{
    return encoder->threads.keys.count >= MAX(FEW_THREADS, 4 * encoder->runs.count);
}

bool sample_encoder_segment_is_full(const struct sample_encoder *encoder)
{
    return encoder->sample_count >= FULL_SEGMENT_SAMPLES ||
           encoder->threads.keys.count >= FULL_SEGMENT_THREADS ||
           holds_mostly_past_threads(encoder) || encoder->frames.count >= FULL_SEGMENT_LOCATIONS ||
           encoder->miss_count >= FULL_SEGMENT_MISSES ||
           encoder->last_time - encoder->first_time >= FULL_SEGMENT_TIME;
}

static struct run *find_run(struct sample_encoder *encoder, const struct thread_info *thread)
{
    struct buffer *key = &encoder->thread_key;
    key->size = 0;
    buffer_put_zigzag(key, thread->pid);
    buffer_put_zigzag(key, (int64_t)thread->tid - thread->pid);
    put_string(key, thread->comm);
    put_string(key, thread->process_name);
    put_string(key, thread->labels);
    uint32_t id = key->failed ? INTERN_NONE : intern(&encoder->threads, key->data, key->size);
    if (id == INTERN_NONE)
        return NULL;
    if (id == encoder->run_of_thread.count) {
        put_blob(&encoder->columns[COLUMN_THREADS], buffer_bytes(key));
        if (!vector_push(&encoder->run_of_thread, 0))
            return NULL;
    }
    uint32_t *run = &encoder->run_of_thread.items[id];
    if (!*run) {
        if (!vector_push(&encoder->runs, (struct run){.thread = id}))
            return NULL;
        *run = encoder->runs.count;
    }
    return &encoder->runs.items[*run - 1];
}

static bool frames_equal(const struct frame *a, const struct frame *b)
{
    return !memcmp(a, b, sizeof(*a));
}

/* 0 without memory. */
static uint32_t find_location(struct sample_encoder *encoder, const struct frame *frame)
{
    uint32_t location = location_index_add(&encoder->index, frame);
    bool is_kept = LIKELY(location < encoder->frames.count) ||
                   (vector_push(&encoder->frames, *frame) &&
                    vector_push(&encoder->locations, (struct known_location){0}));
    return is_kept ? location : 0;
}

/* Frames that the thread's sample before this one had too need no look-up. */
static struct usp_error *hold_stack(struct sample_encoder *encoder, const struct sample *sample,
                                    const struct held_sample *before, struct held_sample *held)
{
    uint32_t depth = sample->depth, done = 0;
    held->first_step = encoder->steps.count;
    held->step_count = MAX(depth, 1);
    TRY_ALLOC(vector_reserve(&encoder->steps, encoder->steps.count + held->step_count));
    uint32_t *steps = encoder->steps.items + held->first_step;
    steps[0] = 0;
    if (before) {
        const uint32_t *earlier = encoder->steps.items + before->first_step;
        for (uint32_t limit = MIN(depth, before->step_count - 1); done < limit; done++) {
            if (!frames_equal(&encoder->frames.items[step_location(earlier[done])],
                              &sample->frames[depth - 1 - done]))
                break;
            steps[done] = earlier[done];
        }
    }
    TRY_ALLOC(location_index_reserve(&encoder->index, depth - done));
    for (uint32_t i = depth - done; i--;)
        location_index_prefetch(&encoder->index, &sample->frames[i]);
    for (; done < depth; done++) {
        uint32_t location = find_location(encoder, &sample->frames[depth - 1 - done]);
        TRY_ALLOC(location);
        steps[done] = location << 1;
    }
    steps[held->step_count - 1] |= 1;
    encoder->steps.count += held->step_count;
    return NULL;
}

static void widen_times(struct sample_encoder *encoder, const struct sample *sample)
{
    struct chunk_header *header = &encoder->header;
    uint64_t end = sample->time;
    if (header->kind == CHUNK_OFF_CPU && __builtin_add_overflow(end, sample->period, &end))
        end = UINT64_MAX;
    bool is_first = !encoder->samples.count;
    header->first_time = is_first ? sample->time : MIN(header->first_time, sample->time);
    header->last_time = is_first ? end : MAX(header->last_time, end);
    /* By ends, since a long span would otherwise fill a segment at once. */
    encoder->first_time = MIN(encoder->first_time, end);
    encoder->last_time = MAX(encoder->last_time, end);
}

struct usp_error *sample_encoder_add(struct sample_encoder *encoder, const struct sample *sample)
{
    struct run *run = find_run(encoder, &sample->thread);
    TRY_ALLOC(run && vector_reserve(&encoder->samples, encoder->samples.count + 1));
    struct held_sample *before = run->count ? &encoder->samples.items[run->last] : NULL;
    struct held_sample held = {
        .time = sample->time,
        .period = sample->period,
        .next = NO_SAMPLE,
        .cpu = (uint32_t)sample->cpu + 1,
        .state = sample->status << STATE_STATUS_SHIFT | sample->wait << STATE_WAIT_SHIFT |
                 (sample->is_idle ? STATE_IDLE : 0),
        .extra_start = encoder->extra.size,
        .extra_size = sample->extra.size,
    };
    TRY(hold_stack(encoder, sample, before, &held));
    if (sample->extra.size) {
        buffer_put(&encoder->extra, sample->extra.data, sample->extra.size);
        TRY(buffer_check(&encoder->extra));
    }
    widen_times(encoder, sample);
    run->last = encoder->samples.count++;
    *(before ? &before->next : &run->first) = run->last;
    encoder->samples.items[run->last] = held;
    run->count++;
    encoder->sample_count++;
    return NULL;
}

static void put_miss(struct sample_encoder *encoder, uint32_t step, uint32_t neighbour)
{
    struct buffer *columns = encoder->columns;
    uint32_t location = step_location(step);
    uint32_t *number = &encoder->locations.items[location].number;
    uint64_t kind = step_is_last(step) ? MISS_IS_LAST : 0;
    encoder->miss_count++;
    if (*number || !location) {
        buffer_put_varint(&columns[COLUMN_NEW_KINDS], kind);
        buffer_put_varint(&columns[COLUMN_KNOWN], *number);
        return;
    }
    *number = ++encoder->written_count;
    const struct frame *frame = &encoder->frames.items[location];
    const struct frame *near = &encoder->frames.items[neighbour];
    bool is_near = frame->binary == near->binary;
    kind |= MISS_IS_NEW | (frame->is_return ? MISS_IS_RETURN : 0) |
            (is_near ? 0 : (uint64_t)frame->binary + 1) << MISS_BINARY_SHIFT;
    buffer_put_varint(&columns[COLUMN_NEW_KINDS], kind);
    buffer_put_zigzag(&columns[COLUMN_NEW_OFFSETS],
                      (int64_t)(frame->offset - (is_near ? near->offset : 0)));
}

static struct usp_error *put_stack(struct sample_encoder *encoder, const struct held_sample *sample,
                                   const struct held_sample *before)
{
    const uint32_t *steps = encoder->steps.items + sample->first_step;
    const uint32_t *earlier = encoder->steps.items + before->first_step;
    /* The last step of each is pushed and popped even if the two are the same. */
    uint32_t kept = 0, limit = MIN(sample->step_count, before->step_count) - 1;
    while (kept < limit && steps[kept] == earlier[kept])
        kept++;
    buffer_put_varint(&encoder->columns[COLUMN_POPS], before->step_count - 1 - kept);
    for (uint32_t i = kept; i < sample->step_count; i++)
        __builtin_prefetch(&encoder->locations.items[step_location(steps[i])]);
    for (uint32_t i = kept; i < sample->step_count; i++) {
        uint32_t caller = i ? step_location(steps[i - 1]) : 0;
        struct step_list *list = &encoder->locations.items[caller].callees;
        unsigned rank = step_list_find(list, &encoder->pool, steps[i]);
        if (LIKELY(rank < list->length)) {
            buffer_put_u8(&encoder->columns[COLUMN_CHOICES], rank);
            step_list_promote(list, &encoder->pool, rank, steps[i]);
            continue;
        }
        if (list->length)
            buffer_put_u8(&encoder->columns[COLUMN_CHOICES], CHOICE_MISS);
        put_miss(encoder, steps[i], step_list_neighbour(list, caller));
        TRY_ALLOC(step_list_learn(list, &encoder->pool, steps[i]));
    }
    return NULL;
}

static int compare_intervals(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The median of a few intervals between a thread's samples. */
static uint64_t usual_interval(const struct sample_encoder *encoder)
{
    uint64_t intervals[INTERVAL_PROBES];
    size_t count = 0, stride = encoder->samples.count / INTERVAL_PROBES + 1;
    for (size_t i = 0; i < encoder->samples.count; i += stride) {
        const struct held_sample *sample = &encoder->samples.items[i];
        if (sample->next != NO_SAMPLE && encoder->samples.items[sample->next].time >= sample->time)
            intervals[count++] = encoder->samples.items[sample->next].time - sample->time;
    }
    qsort(intervals, count, sizeof(*intervals), compare_intervals);
    return count ? intervals[count / 2] : 0;
}

static struct usp_error *put_samples(struct sample_encoder *encoder)
{
    static const struct held_sample nothing = {.step_count = 1};
    struct buffer *columns = encoder->columns;
    const struct held_sample *before = &nothing;
    uint64_t interval = usual_interval(encoder);
    buffer_put_varint(&columns[COLUMN_RUNS], interval);
    vector_each(run, &encoder->runs) {
        buffer_put_varint(&columns[COLUMN_RUNS], run->thread);
        buffer_put_varint(&columns[COLUMN_RUNS], run->count);
        encoder->run_of_thread.items[run->thread] = 0;
        uint64_t expected = encoder->header.first_time;
        for (uint32_t i = run->first; i != NO_SAMPLE; i = before->next) {
            const struct held_sample *sample = &encoder->samples.items[i];
            uint64_t surprise = zigzag_encode((int64_t)(sample->time - expected));
            expected = sample->time + interval;
            buffer_put_varint(&columns[COLUMN_TIME_HIGH], surprise >> 8);
            buffer_put_u8(&columns[COLUMN_TIME_LOW], (uint8_t)surprise);
            buffer_put_varint(&columns[COLUMN_STATES], sample->state);
            buffer_put_varint(&columns[COLUMN_CPUS], sample->cpu);
            buffer_put_zigzag(&columns[COLUMN_PERIODS], (int64_t)(sample->period - before->period));
            if (encoder->extra.size) {
                buffer_put_varint(&columns[COLUMN_EXTRA_SIZES], sample->extra_size);
                buffer_put(&columns[COLUMN_EXTRA], encoder->extra.data + sample->extra_start,
                           sample->extra_size);
            }
            TRY(put_stack(encoder, sample, before));
            before = sample;
        }
    }
    return NULL;
}

struct usp_error *sample_encoder_seal(struct sample_encoder *encoder, struct sealer *sealer,
                                      bool ends_segment, const struct frame_listener *listener,
                                      struct chunk **chunk)
{
    if (listener->frames && encoder->announced_count < encoder->frames.count)
        TRY(listener->frames(listener->context, encoder->frames.items + encoder->announced_count,
                             encoder->frames.count - encoder->announced_count));
    encoder->announced_count = encoder->frames.count;
    TRY(put_samples(encoder));
    encoder->header.count = encoder->samples.count;
    encoder->header.ends_segment = ends_segment;
    TRY(sealer_seal(sealer, encoder->header, encoder->columns, SAMPLE_COLUMN_COUNT, chunk));
    encoder->header.sequence++;
    /* Serves for a chunk that only ends the segment. */
    encoder->header.first_time = encoder->header.last_time;
    encoder->samples.count = encoder->runs.count = encoder->steps.count = encoder->extra.size = 0;
    for (unsigned i = 0; i < SAMPLE_COLUMN_COUNT; i++)
        encoder->columns[i].size = 0;
    return NULL;
}
