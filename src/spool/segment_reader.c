#include "spool/segment_reader.h"

#include "spool/sample_decoder.h"

/* A live reader gives up the segment that has been silent longest when more are open. */
#define MAX_LIVE_SEGMENTS 4096

struct segment_reader {
    struct recording *recording;
    struct sample_decoder *decoder;
    struct stored_segment *segment;
    size_t next_chunk;
    VECTOR(uint64_t) horizons; /* by chunk */
};

struct segment_reader *segment_reader_new(struct recording *recording, bool hides_inlines)
{
    AUTO(segment_reader) *reader = calloc(1, sizeof(*reader));
    if (!reader)
        return NULL;
    reader->recording = recording;
    reader->decoder = sample_decoder_new(recording, hides_inlines);
    return reader->decoder ? TAKE(reader) : NULL;
}

void segment_reader_free(struct segment_reader *reader)
{
    if (!reader)
        return;
    sample_decoder_free(reader->decoder);
    vector_free(&reader->horizons);
    free(reader);
}

static int compare_sequences(const void *left, const void *right)
{
    const struct stored_chunk *a = left, *b = right;
    return COMPARE(a->place.header.sequence, b->place.header.sequence);
}

/* Files may be given in any order. */
static void sort_chunks(struct recording *recording, struct stored_segment *segment)
{
    HOLD(&recording->mutex);
    for (size_t i = 1; i < segment->chunks.count; i++)
        if (compare_sequences(&segment->chunks.items[i - 1], &segment->chunks.items[i]) > 0)
            vector_sort(&segment->chunks, compare_sequences);
}

struct usp_error *segment_reader_start(struct segment_reader *reader, const struct segment *segment)
{
    reader->segment = CONTAINER_OF(segment, struct stored_segment, public);
    reader->next_chunk = 0;
    sort_chunks(reader->recording, reader->segment);
    sample_decoder_start(reader->decoder, reader->segment);
    const chunk_list *chunks = &reader->segment->chunks;
    TRY_ALLOC(vector_resize(&reader->horizons, chunks->count + 1));
    uint64_t *horizons = reader->horizons.items;
    horizons[chunks->count] = UINT64_MAX;
    for (size_t i = chunks->count; i-- > 0;)
        horizons[i] = MIN(horizons[i + 1], chunks->items[i].place.header.first_time);
    return NULL;
}

uint64_t segment_reader_horizon(const struct segment_reader *reader)
{
    return reader->horizons.items[reader->next_chunk];
}

bool segment_reader_has_ended(const struct segment_reader *reader)
{
    return reader->next_chunk == reader->segment->chunks.count;
}

struct delivery {
    sample_consumer *consume;
    void *context;
    bool is_whole;
    uint32_t unread; /* if it is not */
};

static struct usp_error *deliver_chunk(struct recording *recording, struct sample_decoder *decoder,
                                       const struct stored_chunk *stored, struct delivery *delivery)
{
    delivery->is_whole = false;
    delivery->unread = stored->place.header.count;
    if (stored->place.header.sequence != sample_decoder_sequence(decoder))
        return NULL;
    AUTO(chunk) *chunk = NULL;
    TRY(store_load(recording, stored, &chunk));
    if (!chunk)
        return NULL;
    struct usp_error *error = sample_decoder_open(decoder, chunk);
    for (struct recorded_sample *sample;
         !error && !(error = sample_decoder_next(decoder, &sample)) && sample;)
        TRY(delivery->consume(delivery->context, sample));
    delivery->is_whole = !error;
    delivery->unread = sample_decoder_samples_left(decoder);
    return error ? store_forgive(recording, stored, error) : NULL;
}

struct usp_error *segment_reader_read_chunk(struct segment_reader *reader, sample_consumer *consume,
                                            void *context)
{
    struct stored_segment *segment = reader->segment;
    struct delivery delivery = {consume, context};
    TRY(deliver_chunk(reader->recording, reader->decoder,
                      &segment->chunks.items[reader->next_chunk++], &delivery));
    if (delivery.is_whole)
        return NULL;
    HOLD(&reader->recording->mutex);
    segment->unreadable = delivery.unread;
    while (reader->next_chunk < segment->chunks.count)
        segment->unreadable += segment->chunks.items[reader->next_chunk++].place.header.count;
    return NULL;
}

static struct usp_error *consume_segment(struct recording *recording,
                                         struct stored_segment *segment, bool hides_inlines,
                                         struct delivery *delivery, bool *has_ended)
{
    if (!segment->decoder) {
        TRY_ALLOC(segment->decoder = sample_decoder_new(recording, hides_inlines));
        sample_decoder_start(segment->decoder, segment);
    }
    sort_chunks(recording, segment);
    vector_each(stored, &segment->chunks) {
        segment->last_round = recording->round;
        if (stored->place.header.sequence < sample_decoder_sequence(segment->decoder))
            continue;
        delivery->unread = stored->place.header.count;
        if (!*has_ended)
            TRY(deliver_chunk(recording, segment->decoder, stored, delivery));
        recording->damage.unreadable_samples += delivery->unread;
        *has_ended |= !delivery->is_whole || stored->place.header.ends_segment;
    }
    store_release_chunks(&segment->chunks);
    return NULL;
}

static void forget_segment(struct stored_segment *segment)
{
    map_remove(&stored_source_of(segment->public.source)->segments, segment->number);
    store_free_segment(segment);
}

static int compare_recency(const void *a, const void *b)
{
    return COMPARE((*(struct stored_segment *const *)b)->last_round,
                   (*(struct stored_segment *const *)a)->last_round);
}

struct usp_error *recording_consume(struct recording *recording, bool hides_inlines,
                                    sample_consumer *consume, void *context)
{
    segment_list *segments = &recording->segments;
    struct delivery delivery = {consume, context};
    struct usp_error *error = NULL;
    size_t kept = 0;
    recording->round++;
    vector_each(segment, segments) {
        bool has_ended = false;
        if (!error)
            error = consume_segment(recording, *segment, hides_inlines, &delivery, &has_ended);
        if (has_ended)
            forget_segment(*segment);
        else
            segments->items[kept++] = *segment;
    }
    segments->count = kept;
    if (kept > MAX_LIVE_SEGMENTS)
        vector_sort(segments, compare_recency);
    while (segments->count > MAX_LIVE_SEGMENTS)
        forget_segment(segments->items[--segments->count]);
    store_release_chunks(&recording->records);
    map_clear(&recording->seen_others);
    recording->notes.count = 0;
    arena_free(&recording->note_texts);
    return error;
}
