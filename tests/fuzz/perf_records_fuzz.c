/* The records of a perf.data in pipe mode, parsed but not imported: far more inputs a second. */
#include "perfdata/file.h"

static struct usp_error *read_input(void *context, void *data, size_t size, size_t *got)
{
    struct cursor *input = context;
    *got = MIN(size, cursor_left(input));
    memcpy(data, input->data + input->position, *got);
    input->position += *got;
    return NULL;
}

static struct usp_error *parse_record(void *context, const struct perf_record *record)
{
    struct buffer *copy = context;
    struct bytes body = perf_record_body(record);
    struct perf_sample sample;
    copy->size = 0;
    if (record->type != PERF_RECORD_SAMPLE) {
        if (record->event && perf_trailer_take(perf_trailer_fields(record->event), &body, &sample))
            perf_trailer_put(copy, &sample, sample.fields);
    } else if (perf_sample_parse(&record->event->layout, body, &sample)) {
        perf_sample_put(copy, &sample, sample.fields);
        if (sample.branch_count)
            buffer_put_u64(copy, perf_sample_branch(&sample, sample.branch_count - 1).from);
    }
    return NULL;
}

static struct usp_error *copy_feature(void *context, uint32_t feature, struct bytes body)
{
    buffer_put_u32(context, feature);
    buffer_put(context, body.data, body.size);
    return NULL;
}

static void note_text(void *context, uint64_t offset)
{
    buffer_put_u64(context, offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(perf_header_free) struct perf_header header = {0};
    if (perf_mode_of((struct bytes){data, size}, &header.big_endian) != PERF_MODE_PIPE)
        return -1;
    struct cursor input = cursor_over(data, size);
    cursor_take(&input, PERF_PIPE_HEADER_SIZE);
    CLEANUP(byte_stream_free) struct byte_stream stream = {read_input, &input};
    CLEANUP(buffer_free) struct buffer copy = {0};
    struct perf_visitor visitor = {parse_record, copy_feature, note_text, &copy};
    error_discard(perf_read_records(&stream, &header, RECORDS_ALL, &visitor, &(struct faults){0}));
    return 0;
}
