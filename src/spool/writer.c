/* Decides when a writer's chunks and segments end. */
#include "base/vector.h"
#include "spool/sample_encoder.h"
#include "spool/source.h"

/* Ends the segment of an event that has gone quiet, so that live readers can forget it. */
#define QUIET_FLUSH_LIMIT 64
#define MAX_EXTRA_SIZE (16u << 20)

struct open_segment {
    struct sample_encoder *encoder; /* or NULL */
    unsigned quiet_flushes;
};

struct spool_writer {
    struct spool_source *source;
    const atomic_uint *restarts_wanted;
    unsigned restarts_made;
    struct frame_listener listener;
    struct sealer sealer;
    VECTOR(struct open_segment) segments; /* by event */
};

struct usp_error *spool_writer_new(struct spool_source *source, struct frame_listener listener,
                                   struct spool_writer **writer)
{
    TRY_ALLOC(*writer = malloc(sizeof(**writer)));
    **writer = (struct spool_writer){.source = source,
                                     .restarts_wanted = &source_sink(source)->restarts_wanted,
                                     .listener = listener,
                                     .sealer = {.level = source_level(source)}};
    return NULL;
}

static void close_segment(struct open_segment *segment)
{
    sample_encoder_free(segment->encoder);
    *segment = (struct open_segment){0};
}

void spool_writer_free(struct spool_writer *writer)
{
    if (!writer)
        return;
    vector_each(segment, &writer->segments)
        close_segment(segment);
    vector_free(&writer->segments);
    sealer_free(&writer->sealer);
    free(writer);
}

static struct usp_error *send_chunk(struct spool_writer *writer, struct open_segment *segment,
                                    bool ends_segment)
{
    ends_segment |= sample_encoder_segment_is_full(segment->encoder);
    AUTO(chunk) *chunk = NULL;
    struct usp_error *error = sample_encoder_seal(segment->encoder, &writer->sealer, ends_segment,
                                                  &writer->listener, &chunk);
    if (!error)
        error = source_send_samples(writer->source, chunk);
    segment->quiet_flushes = 0;
    if (error || ends_segment)
        close_segment(segment);
    return error;
}

static unsigned restarts_wanted(const struct spool_writer *writer)
{
    return atomic_load_explicit(writer->restarts_wanted, memory_order_relaxed);
}

struct usp_error *spool_writer_flush(struct spool_writer *writer)
{
    unsigned wanted = restarts_wanted(writer);
    bool restarts = wanted != writer->restarts_made;
    vector_each(segment, &writer->segments) {
        if (!segment->encoder)
            continue;
        if (sample_encoder_holds_samples(segment->encoder))
            TRY(send_chunk(writer, segment, restarts));
        else if (restarts || ++segment->quiet_flushes >= QUIET_FLUSH_LIMIT)
            TRY(send_chunk(writer, segment, true));
    }
    writer->restarts_made = wanted;
    return NULL;
}

static struct usp_error *begin_segment(struct spool_writer *writer, uint32_t event)
{
    struct chunk_header header;
    TRY(source_begin_segment(writer->source, event, &header));
    TRY_ALLOC(vector_resize(&writer->segments, MAX(writer->segments.count, event + 1)));
    TRY_ALLOC(writer->segments.items[event].encoder = sample_encoder_new(&header));
    return NULL;
}

struct usp_error *spool_write_sample(struct spool_writer *writer, const struct sample *sample)
{
    if (UNLIKELY(sample->depth > MAX_STACK_DEPTH || sample->extra.size > MAX_EXTRA_SIZE))
        return error_new(USP_ERROR_LIMIT, "a sample has more than %d frames or %u MiB of fields",
                         MAX_STACK_DEPTH, MAX_EXTRA_SIZE >> 20);
    if (UNLIKELY(restarts_wanted(writer) != writer->restarts_made))
        TRY(spool_writer_flush(writer));
    if (UNLIKELY(sample->event >= writer->segments.count ||
                 !writer->segments.items[sample->event].encoder))
        TRY(begin_segment(writer, sample->event));
    struct open_segment *segment = &writer->segments.items[sample->event];
    struct usp_error *error = sample_encoder_add(segment->encoder, sample);
    if (UNLIKELY(error)) {
        close_segment(segment);
        return error;
    }
    return sample_encoder_chunk_is_full(segment->encoder) ? send_chunk(writer, segment, false)
                                                          : NULL;
}
