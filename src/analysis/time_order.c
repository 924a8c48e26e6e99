/* Merges chunks by time. A chunk is decoded only when nothing earlier is left to visit. */
#include "analysis/sieve.h"
#include "base/arena.h"

struct held_frame {
    const struct location *location;
    const struct held_frame *caller;
};

struct held_sample {
    struct recorded_sample sample;
    const struct held_frame *innermost;
    uint32_t arrival;
};

/* The selected samples of one chunk, by time. */
struct batch {
    VECTOR(struct held_sample) samples;
    size_t next;
    struct arena arena;
};

/* Either the rest of a batch, or the chunks of a segment that are not decoded yet. */
struct pending {
    uint64_t time;
    uint64_t arrival;
    struct batch *batch;
    const struct segment *segment;
    struct segment_reader *reader;
};

struct held_tracking {
    const struct recorded_source *source;
    struct tracking record;
    size_t arrival;
};

struct merge {
    struct selection *selection;
    const struct timeline_visitor *visitor;
    struct sieve sieve;
    VECTOR(struct pending) heap;
    uint64_t arrivals;
    struct batch *filling;
    VECTOR(const struct held_frame *) path; /* of the sample held or visited last */
    VECTOR(const struct location *) stack;

    const struct recorded_note *notes;
    size_t note_count, next_note;
    VECTOR(struct held_tracking) tracking;
    size_t next_tracking;
    struct arena comms;
};

static void pending_free(struct pending *pending)
{
    if (pending->batch) {
        vector_free(&pending->batch->samples);
        arena_free(&pending->batch->arena);
    }
    free(pending->batch);
    segment_reader_free(pending->reader);
}

static void merge_free(struct merge *merge)
{
    sieve_finish(&merge->sieve);
    vector_each(pending, &merge->heap)
        pending_free(pending);
    vector_free(&merge->heap);
    vector_free(&merge->path);
    vector_free(&merge->stack);
    vector_free(&merge->tracking);
    arena_free(&merge->comms);
}

/* At equal times, batches are visited before more chunks are decoded. */
static bool comes_before(const struct pending *a, const struct pending *b)
{
    if (a->time != b->time)
        return a->time < b->time;
    return !a->batch != !b->batch ? a->batch != NULL : a->arrival < b->arrival;
}

static void sink_first(struct merge *merge)
{
    struct pending *heap = merge->heap.items, moved = heap[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
        child += child + 1 < merge->heap.count && comes_before(&heap[child + 1], &heap[child]);
        if (!comes_before(&heap[child], &moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void drop_first(struct merge *merge)
{
    pending_free(&merge->heap.items[0]);
    merge->heap.items[0] = merge->heap.items[--merge->heap.count];
    sink_first(merge);
}

/* The heap has room. */
static void enqueue(struct merge *merge, struct pending pending)
{
    struct pending *heap = merge->heap.items;
    size_t at = merge->heap.count++;
    pending.arrival = merge->arrivals++;
    for (; at && comes_before(&pending, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = pending;
}

static struct usp_error *hold_sample(void *context, const struct recorded_sample *sample)
{
    struct merge *merge = context;
    struct batch *batch = merge->filling;
    uint32_t shared = batch->samples.count ? sample->shared_depth : 0;
    struct held_frame *frames =
        arena_alloc(&batch->arena, (sample->depth - shared) * sizeof(*frames));
    TRY_ALLOC(frames && vector_reserve(&merge->path, sample->depth + 1));
    const struct held_frame **path = merge->path.items;
    path[0] = NULL;
    for (uint32_t i = shared; i < sample->depth; i++) {
        *frames = (struct held_frame){sample->stack[i], path[i]};
        path[i + 1] = frames++;
    }
    struct held_sample held = {*sample, path[sample->depth], batch->samples.count};
    if (sample->extra.size)
        TRY_ALLOC(held.sample.extra.data =
                      arena_copy(&batch->arena, sample->extra.data, sample->extra.size));
    TRY_ALLOC(vector_push(&batch->samples, held));
    return NULL;
}

static int compare_samples(const void *left, const void *right)
{
    const struct held_sample *a = left, *b = right;
    return a->sample.time != b->sample.time ? COMPARE(a->sample.time, b->sample.time)
                                            : COMPARE(a->arrival, b->arrival);
}

static struct usp_error *decode_chunk(struct merge *merge)
{
    TRY_ALLOC(vector_reserve(&merge->heap, merge->heap.count + 1));
    struct pending *first = &merge->heap.items[0];
    if (!first->reader) {
        TRY_ALLOC(first->reader = segment_reader_new(selection_recording(merge->selection),
                                                     selection_hides_inlines(merge->selection)));
        TRY(segment_reader_start(first->reader, first->segment));
    }
    CLEANUP(pending_free) struct pending decoded = {.batch = calloc(1, sizeof(struct batch))};
    TRY_ALLOC(merge->filling = decoded.batch);
    TRY(segment_reader_read_chunk(first->reader, sieve_consume, &merge->sieve));
    first->time = segment_reader_horizon(first->reader);
    if (segment_reader_has_ended(first->reader) ||
        selection_ends_before(merge->selection, first->time))
        drop_first(merge);
    else
        sink_first(merge);
    if (decoded.batch->samples.count) {
        vector_sort(&decoded.batch->samples, compare_samples);
        decoded.time = decoded.batch->samples.items[0].sample.time;
        enqueue(merge, decoded);
        decoded.batch = NULL;
    }
    return NULL;
}

static struct usp_error *visit_others_until(struct merge *merge, uint64_t time)
{
    const struct timeline_visitor *visitor = merge->visitor;
    for (;;) {
        const struct held_tracking *held = NULL;
        const struct recorded_note *note = NULL;
        if (merge->next_tracking < merge->tracking.count)
            held = &merge->tracking.items[merge->next_tracking];
        if (merge->next_note < merge->note_count)
            note = &merge->notes[merge->next_note];
        if (held && held->record.time <= time && (!note || held->record.time <= note->note.time)) {
            merge->next_tracking++;
            TRY(visitor->tracking(visitor->context, held->source, &held->record));
        } else if (note && note->note.time <= time) {
            merge->next_note++;
            if (selection_has_note(merge->selection, note))
                TRY(visitor->note(visitor->context, note));
        } else {
            return NULL;
        }
    }
}

static struct usp_error *visit_sample(struct merge *merge)
{
    struct pending *first = &merge->heap.items[0];
    struct batch *batch = first->batch;
    struct held_sample *held = &batch->samples.items[batch->next++];
    struct recorded_sample *sample = &held->sample;
    TRY(visit_others_until(merge, sample->time));
    TRY_ALLOC(vector_reserve(&merge->stack, sample->depth));
    sample->shared_depth = MIN(sample->depth, merge->stack.count);
    const struct held_frame *frame = held->innermost;
    for (uint32_t i = sample->depth; i-- > 0; frame = frame->caller) {
        if (i < sample->shared_depth && merge->stack.items[i] != frame->location)
            sample->shared_depth = i;
        merge->stack.items[i] = frame->location;
    }
    merge->stack.count = sample->depth;
    sample->stack = merge->stack.items;
    TRY(merge->visitor->sample(merge->visitor->context, sample));
    if (batch->next == batch->samples.count) {
        drop_first(merge);
    } else {
        first->time = batch->samples.items[batch->next].sample.time;
        sink_first(merge);
    }
    return NULL;
}

static struct usp_error *hold_tracking(void *context, const struct recorded_source *source,
                                       const struct tracking *record)
{
    struct merge *merge = context;
    struct held_tracking held = {source, *record, merge->tracking.count};
    if (record->comm)
        TRY_ALLOC(held.record.comm = arena_strdup(&merge->comms, record->comm));
    TRY_ALLOC(vector_push(&merge->tracking, held));
    return NULL;
}

static int compare_tracking(const void *left, const void *right)
{
    const struct held_tracking *a = left, *b = right;
    return a->record.time != b->record.time ? COMPARE(a->record.time, b->record.time)
                                            : COMPARE(a->arrival, b->arrival);
}

struct usp_error *scan_in_time_order(struct selection *selection,
                                     const struct timeline_visitor *visitor)
{
    struct recording *recording = selection_recording(selection);
    CLEANUP(merge_free) struct merge merge = {selection, visitor, {selection, hold_sample, &merge}};
    if (visitor->note)
        merge.notes = recording_notes(recording, &merge.note_count);
    if (visitor->tracking)
        TRY(recording_visit_tracking(recording, hold_tracking, &merge));
    vector_sort(&merge.tracking, compare_tracking);
    size_t segment_count = visitor->sample ? recording_segment_count(recording) : 0;
    TRY_ALLOC(vector_reserve(&merge.heap, segment_count));
    for (size_t i = 0; i < segment_count; i++) {
        const struct segment *segment = recording_segment(recording, i);
        if (selection_needs_segment(selection, segment))
            enqueue(&merge, (struct pending){.time = segment->times.first, .segment = segment});
    }
    while (merge.heap.count)
        TRY(merge.heap.items[0].batch ? visit_sample(&merge) : decode_chunk(&merge));
    return visit_others_until(&merge, UINT64_MAX);
}
