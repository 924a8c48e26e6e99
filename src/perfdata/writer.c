#include "perfdata/writer.h"

#include "perfdata/tracing.h"

#define FLUSH_SIZE (256u << 10)
/* perf refuses attrs that are larger than its own, and 6.1's have this size. */
#define ATTR_SIZE PERF_ATTR_SIZE_VER7
#define SECTION_SIZE 16
#define MAX_NAME_LENGTH 4096

void perf_writer_free(struct perf_writer *writer)
{
    vector_each(event, &writer->events)
        vector_free(&event->ids);
    vector_each(feature, &writer->features)
        buffer_free(&feature->body);
    vector_free(&writer->events);
    vector_free(&writer->features);
    vector_free(&writer->aux_offsets);
    buffer_free(&writer->pending);
}

struct buffer *perf_writer_feature(struct perf_writer *writer, uint32_t number)
{
    vector_each(feature, &writer->features)
        if (feature->number == number) {
            feature->body.size = 0;
            return &feature->body;
        }
    return vector_push(&writer->features, (struct written_feature){number})
               ? &vector_last(&writer->features)->body
               : NULL;
}

static void put_padding(struct buffer *out, size_t unpadded_size)
{
    static const uint8_t zeros[sizeof(uint64_t)];
    buffer_put(out, zeros, -unpadded_size % sizeof(zeros));
}

void perf_put_padded(struct buffer *out, const char *text)
{
    size_t length = strnlen(text, MAX_NAME_LENGTH - 1);
    buffer_put(out, text, length);
    buffer_put_u8(out, 0);
    put_padding(out, length + 1);
}

void perf_put_string(struct buffer *out, const char *text)
{
    buffer_put_u32(out, (strnlen(text, MAX_NAME_LENGTH - 1) | 7) + 1);
    perf_put_padded(out, text);
}

static struct usp_error *flush(struct perf_writer *writer, size_t least)
{
    struct buffer *pending = &writer->pending;
    TRY(buffer_check(pending));
    if (pending->size < least)
        return NULL;
    TRY(writer->output.write(writer->output.context, pending->data, pending->size));
    writer->flushed += pending->size;
    pending->size = 0;
    return NULL;
}

struct buffer *perf_writer_begin(struct perf_writer *writer, uint32_t type, uint16_t misc)
{
    struct perf_event_header header = {type, misc};
    writer->record_start = writer->pending.size;
    buffer_put(&writer->pending, &header, sizeof(header));
    return &writer->pending;
}

static struct usp_error *end_unpadded(struct perf_writer *writer)
{
    struct buffer *pending = &writer->pending;
    TRY(buffer_check(pending));
    size_t size = pending->size - writer->record_start;
    if (size > RECORD_MAX_SIZE) {
        pending->size = writer->record_start;
        return error_new(USP_ERROR_LIMIT, "a record of %zu bytes does not fit a perf.data", size);
    }
    memcpy(pending->data + writer->record_start + offsetof(struct perf_event_header, size),
           &(uint16_t){size}, sizeof(uint16_t));
    return flush(writer, FLUSH_SIZE);
}

struct usp_error *perf_writer_end(struct perf_writer *writer)
{
    put_padding(&writer->pending, writer->pending.size - writer->record_start);
    return end_unpadded(writer);
}

struct usp_error *perf_writer_add_aux(struct perf_writer *writer, struct bytes record)
{
    TRY_ALLOC(vector_push(&writer->aux_offsets, perf_writer_size(writer)));
    buffer_put(&writer->pending, record.data, record.size);
    return flush(writer, FLUSH_SIZE);
}

static void put_attr(struct buffer *out, const struct written_event *event)
{
    struct perf_event_attr attr = event->attr;
    attr.size = ATTR_SIZE;
    buffer_put(out, &attr, ATTR_SIZE);
}

static void put_ids(struct buffer *out, const struct written_event *event, size_t most)
{
    buffer_put(out, event->ids.items, MIN(event->ids.count, most) * sizeof(uint64_t));
}

static void put_section(struct buffer *out, uint64_t offset, uint64_t size)
{
    buffer_put_u64(out, offset);
    buffer_put_u64(out, size);
}

static struct usp_error *describe_tracepoints(struct perf_writer *writer)
{
    AUTO_VECTOR(struct tracepoint_format) formats = {0};
    vector_each(event, &writer->events) {
        if (!event->trace_format)
            continue;
        TRY_ALLOC(
            vector_push(&formats, (struct tracepoint_format){event->name, event->trace_format}));
        event->attr.config = formats.count;
    }
    if (!formats.count)
        return NULL;
    struct buffer *body = perf_writer_feature(writer, FEATURE_TRACING_DATA);
    TRY_ALLOC(body);
    tracing_data_put(body, formats.items, formats.count);
    put_padding(body, body->size);
    return NULL;
}

static struct usp_error *put_pipe_feature(struct perf_writer *writer,
                                          const struct written_feature *feature)
{
    const struct buffer *body = &feature->body;
    TRY(buffer_check(body));
    if (feature->number == FEATURE_TRACING_DATA) {
        buffer_put_u32(perf_writer_begin(writer, RECORD_TRACING_DATA, 0), body->size);
        TRY(perf_writer_end(writer));
        buffer_put(&writer->pending, body->data, body->size);
        return NULL;
    }
    /* A pipe has no place for these; its mappings hold their own build IDs. */
    if (feature->number == FEATURE_BUILD_ID || body->size > RECORD_MAX_SIZE - 3 * sizeof(uint64_t))
        return NULL;
    struct buffer *out = perf_writer_begin(writer, RECORD_FEATURE, 0);
    buffer_put_u64(out, feature->number);
    buffer_put(out, body->data, body->size);
    /* perf tells the versions of a feature apart by its size. */
    return end_unpadded(writer);
}

static struct usp_error *start_pipe(struct perf_writer *writer)
{
    buffer_put_text(&writer->pending, PERF_MAGIC);
    buffer_put_u64(&writer->pending, PERF_PIPE_HEADER_SIZE);
    vector_each(event, &writer->events) {
        struct buffer *out = perf_writer_begin(writer, RECORD_ATTR, 0);
        put_attr(out, event);
        put_ids(out, event, (RECORD_MAX_SIZE - RECORD_HEADER_SIZE - ATTR_SIZE) / sizeof(uint64_t));
        TRY(perf_writer_end(writer));
    }
    vector_each(feature, &writer->features)
        TRY(put_pipe_feature(writer, feature));
    vector_each(event, &writer->events) {
        struct buffer *out = perf_writer_begin(writer, RECORD_EVENT_UPDATE, 0);
        buffer_put_u64(out, EVENT_UPDATE_NAME);
        put_ids(out, event, 1);
        perf_put_padded(out, event->name);
        TRY(perf_writer_end(writer));
    }
    return NULL;
}

static void put_file_header(struct buffer *out, const struct perf_writer *writer,
                            uint64_t data_size)
{
    uint64_t bitmap[PERF_FEATURE_BITS / 64] = {0};
    vector_each(feature, &writer->features)
        bitmap[feature->number / 64] |= 1ULL << feature->number % 64;
    buffer_put_text(out, PERF_MAGIC);
    buffer_put_u64(out, PERF_FILE_HEADER_SIZE);
    buffer_put_u64(out, ATTR_SIZE + SECTION_SIZE);
    put_section(out, writer->attrs_offset, writer->events.count * (ATTR_SIZE + SECTION_SIZE));
    put_section(out, writer->data_offset, data_size);
    put_section(out, 0, 0);
    buffer_put(out, bitmap, sizeof(bitmap));
}

static struct usp_error *start_file(struct perf_writer *writer)
{
    struct buffer *out = &writer->pending;
    uint64_t ids_offset = PERF_FILE_HEADER_SIZE;
    put_file_header(out, writer, 0);
    vector_each(event, &writer->events)
        put_ids(out, event, SIZE_MAX);
    writer->attrs_offset = out->size;
    vector_each(event, &writer->events) {
        put_attr(out, event);
        put_section(out, ids_offset, event->ids.count * sizeof(uint64_t));
        ids_offset += event->ids.count * sizeof(uint64_t);
    }
    writer->data_offset = out->size;

    struct buffer *names = perf_writer_feature(writer, FEATURE_EVENT_NAMES);
    TRY_ALLOC(names);
    buffer_put_u32(names, writer->events.count);
    buffer_put_u32(names, ATTR_SIZE);
    vector_each(event, &writer->events) {
        put_attr(names, event);
        buffer_put_u32(names, event->ids.count);
        perf_put_string(names, event->name);
        put_ids(names, event, SIZE_MAX);
    }
    return NULL;
}

static int compare_features(const void *left, const void *right)
{
    const struct written_feature *a = left, *b = right;
    return COMPARE(a->number, b->number);
}

struct usp_error *perf_writer_start(struct perf_writer *writer)
{
    TRY(describe_tracepoints(writer));
    vector_sort(&writer->features, compare_features);
    return writer->output.rewrite_start ? start_file(writer) : start_pipe(writer);
}

static struct usp_error *index_aux_data(struct perf_writer *writer)
{
    if (!writer->aux_offsets.count)
        return NULL;
    struct buffer *body = perf_writer_feature(writer, FEATURE_AUX_INDEX);
    TRY_ALLOC(body);
    buffer_put_u64(body, writer->aux_offsets.count);
    vector_each(offset, &writer->aux_offsets)
        put_section(body, *offset, AUXTRACE_RECORD_SIZE);
    return NULL;
}

struct usp_error *perf_writer_finish(struct perf_writer *writer)
{
    /* This also keeps the data from being empty, which perf takes for a killed recorder's. */
    perf_writer_begin(writer, RECORD_FINISHED_ROUND, 0);
    TRY(perf_writer_end(writer));
    if (!writer->output.rewrite_start)
        return flush(writer, 0);
    TRY(index_aux_data(writer));
    vector_sort(&writer->features, compare_features);
    struct buffer *out = &writer->pending;
    uint64_t data_size = perf_writer_size(writer) - writer->data_offset;
    uint64_t offset = perf_writer_size(writer) + writer->features.count * SECTION_SIZE;
    vector_each(feature, &writer->features) {
        TRY(buffer_check(&feature->body));
        put_section(out, offset, feature->body.size);
        offset += feature->body.size;
    }
    vector_each(feature, &writer->features)
        buffer_put(out, feature->body.data, feature->body.size);
    TRY(flush(writer, 0));
    put_file_header(out, writer, data_size);
    TRY(buffer_check(out));
    return writer->output.rewrite_start(writer->output.context, out->data, out->size);
}
