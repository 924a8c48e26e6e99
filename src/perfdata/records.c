#include "perfdata/records.h"

#include <ctype.h>
#include <inttypes.h>
#include <zstd.h>

#include "perfdata/swap.h"

#define INFLATE_STEP (128u << 10)
/* After damage, this many believable records in a row show where reading can go on. */
#define RECORDS_TO_RESUME 4
#define TRACING_RECORD_MAX_SIZE 16

struct record_reader {
    struct byte_stream *stream;
    struct perf_header *header;
    enum record_choice choice;
    const struct perf_visitor *visitor;
    struct faults *faults;
    struct faults *framing_faults; /* `faults`, on one of the passes */
    uint64_t offset;               /* of the record at hand */
    uint64_t serial;
    ZSTD_DStream *inflater;
    bool cannot_inflate;
    struct buffer inflated, joined, scratch;
};

struct frame_head {
    uint32_t type;
    uint16_t misc;
    size_t size;
};

static void record_reader_free(struct record_reader *reader)
{
    ZSTD_freeDStream(reader->inflater);
    buffer_free(&reader->inflated);
    buffer_free(&reader->joined);
    buffer_free(&reader->scratch);
}

static void report(struct record_reader *reader, const char *what)
{
    faults_add(reader->framing_faults, "%s at offset %" PRIu64, what, reader->offset);
}

static inline struct frame_head head_at(const struct record_reader *reader, const uint8_t *data)
{
    struct cursor cursor = perf_cursor(reader->header, (struct bytes){data, RECORD_HEADER_SIZE});
    struct frame_head head = {.type = cursor_u32(&cursor)};
    head.misc = cursor_u16(&cursor);
    head.size = cursor_u16(&cursor);
    if (head.type >= RECORD_SIMPLEPERF_FIRST && head.type <= RECORD_SIMPLEPERF_LAST)
        head.size |= (size_t)head.misc << 16;
    return head;
}

static struct cursor body_of(const struct record_reader *reader, struct bytes record)
{
    struct cursor cursor = perf_cursor(reader->header, record);
    cursor_take(&cursor, RECORD_HEADER_SIZE);
    return cursor;
}

static bool is_possible(struct frame_head head)
{
    return head.type && head.size >= RECORD_HEADER_SIZE && head.size <= PERF_MAX_FEATURE_SIZE;
}

static bool is_familiar(struct frame_head head)
{
    return is_possible(head) && (head.type <= RECORD_CALLCHAIN_DEFERRED ||
                                 (head.type >= RECORD_ATTR && head.type <= RECORD_LAST_KNOWN));
}

static bool is_chosen(const struct record_reader *reader, uint32_t type)
{
    bool is_sample = type == PERF_RECORD_SAMPLE || type == RECORD_CALLCHAIN_DEFERRED;
    return reader->choice & (is_sample ? RECORDS_SAMPLES : RECORDS_OTHERS);
}

static struct usp_error *take_feature(struct record_reader *reader, uint64_t feature,
                                      struct cursor body)
{
    struct bytes bytes = {body.data + body.position, cursor_left(&body)};
    if (!bytes.size || feature >= PERF_FEATURE_BITS)
        return NULL;
    TRY(faults_absorb(reader->faults, perf_header_read_feature(reader->header, feature, bytes),
                      reader->offset));
    return reader->visitor->feature(reader->visitor->context, feature, bytes);
}

static struct usp_error *show_record(struct record_reader *reader, struct frame_head head,
                                     struct bytes bytes)
{
    struct perf_record record = {head.type, head.misc, bytes, NULL, reader->offset, reader->serial};
    if (head.type < RECORD_ATTR) {
        record.event = perf_header_event_of(reader->header, head.type, perf_record_body(&record));
        if (UNLIKELY(!record.event)) {
            faults_add(reader->faults, "a record of no known event at offset %" PRIu64,
                       reader->offset);
            return NULL;
        }
    }
    if (reader->header->big_endian) {
        reader->scratch.size = 0;
        buffer_put(&reader->scratch, bytes.data, bytes.size);
        TRY(buffer_check(&reader->scratch));
        swap_record(reader->scratch.data, bytes.size, record.event);
        record.bytes.data = reader->scratch.data;
    }
    return reader->visitor->record(reader->visitor->context, &record);
}

static struct usp_error *take_record(struct record_reader *reader, struct frame_head head,
                                     struct bytes bytes);

static struct usp_error *take_joined(struct record_reader *reader)
{
    CLEANUP(buffer_free) struct buffer joined = reader->joined;
    reader->joined = (struct buffer){0};
    TRY(buffer_check(&joined));
    bool has_head = joined.data && joined.size >= RECORD_HEADER_SIZE;
    struct frame_head head = has_head ? head_at(reader, joined.data) : (struct frame_head){0};
    if (has_head && is_possible(head) && head.size == joined.size &&
        head.type != RECORD_SIMPLEPERF_SPLIT)
        return is_chosen(reader, head.type) ? take_record(reader, head, buffer_bytes(&joined))
                                            : NULL;
    report(reader, "a split record that lacks a piece");
    return NULL;
}

static struct usp_error *take_record(struct record_reader *reader, struct frame_head head,
                                     struct bytes bytes)
{
    if (LIKELY(head.type < RECORD_ATTR))
        return show_record(reader, head, bytes);
    struct cursor body = body_of(reader, bytes);
    switch (head.type) {
    case RECORD_FEATURE: {
        uint64_t feature = cursor_u64(&body);
        return take_feature(reader, feature, body);
    }
    case RECORD_TRACING_DATA:
    case RECORD_SIMPLEPERF_TRACING_DATA: {
        uint32_t size = cursor_u32(&body);
        if (head.size <= TRACING_RECORD_MAX_SIZE)
            cursor_seek(&body, head.size);
        return take_feature(reader, FEATURE_TRACING_DATA, cursor_slice(&body, size));
    }
    case RECORD_SIMPLEPERF_SPLIT:
        if (reader->joined.size < PERF_MAX_FEATURE_SIZE)
            buffer_put(&reader->joined, body.data + body.position, cursor_left(&body));
        return NULL;
    case RECORD_SIMPLEPERF_SPLIT_END:
        return take_joined(reader);
    default:
        TRY(faults_absorb(reader->faults, perf_header_read_record(reader->header, head.type, bytes),
                          reader->offset));
        return show_record(reader, head, bytes);
    }
}

static void stop_inflating(struct record_reader *reader)
{
    report(reader, "compressed data that cannot be decoded from here on");
    reader->cannot_inflate = true;
    reader->inflated.size = 0;
}

/* Takes the whole records that have been inflated, and keeps the start of the next. */
static struct usp_error *take_inflated(struct record_reader *reader)
{
    struct buffer *inflated = &reader->inflated;
    size_t used = 0;
    while (inflated->size - used >= RECORD_HEADER_SIZE) {
        struct frame_head head = head_at(reader, inflated->data + used);
        if (!is_possible(head) || head.type > UINT16_MAX) {
            stop_inflating(reader);
            return NULL;
        }
        if (head.size > inflated->size - used)
            break;
        reader->serial++;
        if (is_chosen(reader, head.type))
            TRY(take_record(reader, head, (struct bytes){inflated->data + used, head.size}));
        used += head.size;
    }
    buffer_consume(inflated, used);
    return NULL;
}

/* All pieces of a file belong to one zstd frame, and records span them. */
static struct usp_error *inflate(struct record_reader *reader, struct frame_head head,
                                 struct bytes record)
{
    struct cursor body = body_of(reader, record);
    struct cursor piece = cursor_slice(&body, head.type == RECORD_COMPRESSED2 ? cursor_u64(&body)
                                                                              : cursor_left(&body));
    if (piece.failed)
        stop_inflating(reader);
    if (!reader->inflater)
        TRY_ALLOC(reader->inflater = ZSTD_createDStream());
    ZSTD_inBuffer in = {piece.data, piece.size, 0};
    for (bool may_have_more = true; may_have_more && !reader->cannot_inflate;) {
        ZSTD_outBuffer out = {buffer_reserve(&reader->inflated, INFLATE_STEP), INFLATE_STEP, 0};
        TRY_ALLOC(out.dst);
        bool has_failed = ZSTD_isError(ZSTD_decompressStream(reader->inflater, &out, &in));
        reader->inflated.size += out.pos;
        TRY(take_inflated(reader));
        if (has_failed)
            stop_inflating(reader);
        may_have_more = in.pos < in.size || out.pos == out.size;
    }
    return NULL;
}

static void report_cut(struct record_reader *reader)
{
    report(reader, "the input ends inside the record");
    byte_stream_advance(reader->stream, byte_stream_peek(reader->stream, 0).size);
}

static struct usp_error *take_aux_piece(struct record_reader *reader, struct frame_head head,
                                        const uint8_t *record, uint64_t done, struct bytes piece)
{
    struct buffer *out = &reader->scratch;
    out->size = 0;
    buffer_put(out, record, AUXTRACE_RECORD_SIZE);
    buffer_put(out, piece.data, piece.size);
    TRY(buffer_check(out));
    if (reader->header->big_endian)
        swap_record(out->data, AUXTRACE_RECORD_SIZE, NULL);
    struct {
        struct perf_event_header header;
        uint64_t size, offset;
    } start;
    memcpy(&start, out->data, sizeof(start));
    start.header.size = AUXTRACE_RECORD_SIZE;
    start.size = piece.size;
    start.offset += done;
    memcpy(out->data, &start, sizeof(start));
    struct perf_record shown = {head.type, head.misc, buffer_bytes(out), .offset = reader->offset};
    return reader->visitor->record(reader->visitor->context, &shown);
}

static struct usp_error *read_aux(struct record_reader *reader, struct frame_head head,
                                  struct bytes bytes)
{
    uint8_t record[AUXTRACE_RECORD_SIZE] = {0};
    memcpy(record, bytes.data, MIN(bytes.size, sizeof(record)));
    struct cursor body = body_of(reader, bytes);
    uint64_t total = cursor_u64(&body), done = 0;
    struct byte_stream *stream = reader->stream;
    byte_stream_advance(stream, head.size);
    if (!stream->read && total > stream->end - stream->offset) {
        report(reader, "AUX data that reaches beyond the end");
        return NULL;
    }
    do {
        size_t size = MIN(total - done, AUX_PIECE_SIZE);
        if (is_chosen(reader, head.type)) {
            struct bytes piece = byte_stream_peek(stream, size);
            if (piece.size >= size)
                TRY(take_aux_piece(reader, head, record, done, (struct bytes){piece.data, size}));
        }
        if (!byte_stream_skip(stream, size)) {
            report_cut(reader);
            break;
        }
        done += size;
    } while (done < total);
    return NULL;
}

/* Whether `count` records of known types start `from` bytes ahead, or fewer and then the end. */
static bool records_follow(struct record_reader *reader, size_t from, unsigned count)
{
    for (; count; count--) {
        struct bytes ahead = byte_stream_peek(reader->stream, from + RECORD_HEADER_SIZE);
        if (ahead.size < from + RECORD_HEADER_SIZE)
            return ahead.size == from;
        struct frame_head head = head_at(reader, ahead.data + from);
        if (!is_familiar(head))
            return false;
        from += head.size;
    }
    return true;
}

static void find_next_record(struct record_reader *reader)
{
    bool is_text = true;
    do {
        uint8_t byte = *byte_stream_peek(reader->stream, 1).data;
        is_text &= byte < 0x80 && (isprint(byte) || isspace(byte));
        byte_stream_advance(reader->stream, 1);
    } while (!records_follow(reader, 0, RECORDS_TO_RESUME));
    if (!is_text || byte_stream_peek(reader->stream, 1).size)
        report(reader, "bytes that are no record");
    else if (reader->choice & RECORDS_OTHERS)
        reader->visitor->trailing_text(reader->visitor->context, reader->offset);
}

/* What a record takes up, for the two types whose header can say less. */
static size_t true_size(struct record_reader *reader, struct frame_head head)
{
    enum {
        PREFIX_SIZE = RECORD_HEADER_SIZE + sizeof(uint64_t)
    };
    if (LIKELY(head.type != RECORD_COMPRESSED2 && head.type != RECORD_TRACING_DATA))
        return head.size;
    struct cursor body = body_of(reader, byte_stream_peek(reader->stream, PREFIX_SIZE));
    if (head.type == RECORD_TRACING_DATA)
        return head.size + (head.size <= TRACING_RECORD_MAX_SIZE ? cursor_u32(&body) : 0);
    uint64_t padded = (PREFIX_SIZE + cursor_u64(&body) + 7) & ~7ULL;
    return (uint16_t)padded == head.size ? padded : head.size;
}

static bool is_text_at(const uint8_t *header)
{
    return isprint(header[1]) && isprint(header[2]) && isprint(header[3]);
}

static struct usp_error *read_record(struct record_reader *reader, struct frame_head head)
{
    struct byte_stream *stream = reader->stream;
    struct frame_head whole = {head.type, head.misc, true_size(reader, head)};
    if (UNLIKELY(!is_possible(whole) ||
                 (head.type > UINT16_MAX && (is_text_at(byte_stream_peek(stream, 0).data) ||
                                             !records_follow(reader, whole.size, 1))))) {
        find_next_record(reader);
        return NULL;
    }
    bool is_compressed = head.type == RECORD_COMPRESSED || head.type == RECORD_COMPRESSED2;
    if (is_compressed || head.type == RECORD_AUXTRACE || is_chosen(reader, head.type)) {
        struct bytes bytes = byte_stream_peek(stream, whole.size);
        if (UNLIKELY(bytes.size < whole.size)) {
            report_cut(reader);
            return NULL;
        }
        bytes.size = whole.size;
        if (head.type == RECORD_AUXTRACE)
            return read_aux(reader, head, bytes);
        TRY(is_compressed ? inflate(reader, head, bytes) : take_record(reader, head, bytes));
    }
    if (!byte_stream_skip(stream, whole.size))
        report_cut(reader);
    return NULL;
}

struct usp_error *perf_read_records(struct byte_stream *stream, struct perf_header *header,
                                    enum record_choice choice, const struct perf_visitor *visitor,
                                    struct faults *faults)
{
    struct faults repeated = {0};
    CLEANUP(record_reader_free)
    struct record_reader reader = {
        stream, header, choice, visitor, faults, choice & RECORDS_OTHERS ? faults : &repeated,
    };
    for (;;) {
        struct bytes next = byte_stream_peek(stream, RECORD_HEADER_SIZE);
        reader.offset = stream->offset;
        reader.serial++;
        if (LIKELY(next.size >= RECORD_HEADER_SIZE))
            TRY(read_record(&reader, head_at(&reader, next.data)));
        else if (next.size)
            report_cut(&reader);
        else
            break;
    }
    if (reader.inflated.size || reader.joined.size)
        report(&reader, "the input ends inside a compressed or split record");
    return NULL;
}
