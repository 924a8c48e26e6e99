#include "spool/record_codec.h"

#include "spool/symbol_codec.h"

#define EVENT_IS_AGGREGATED 1

/* Moves `body` into the column. A time of 0 is no time, and is left out of the chunk's range. */
static void close_record(struct record_batch *batch, unsigned tag, uint64_t time)
{
    buffer_put_varint(&batch->column, tag);
    buffer_put_zigzag(&batch->column, (int64_t)(time - batch->previous_time));
    put_blob(&batch->column, buffer_bytes(&batch->body));
    batch->column.failed |= batch->body.failed;
    batch->body.size = 0;
    batch->count++;
    batch->previous_time = time;
    if (time && (!batch->first_time || time < batch->first_time))
        batch->first_time = time;
    batch->last_time = MAX(batch->last_time, time);
}

struct usp_error *batch_seal(struct record_batch *batch, struct sealer *sealer,
                             struct chunk_header header, struct chunk **chunk)
{
    header.count = batch->count;
    header.first_time = batch->first_time;
    header.last_time = batch->last_time;
    struct usp_error *error = sealer_seal(sealer, header, &batch->column, 1, chunk);
    batch_free(batch);
    return error;
}

void batch_free(struct record_batch *batch)
{
    buffer_free(&batch->column);
    buffer_free(&batch->body);
    *batch = (struct record_batch){0};
}

/* A record as read. Its body may go on with fields from a later version. */
struct record {
    uint64_t tag, time;
    struct cursor body;
};

/* Calls a visitor's callback, if it has it and the record was whole. */
#define DELIVER(record, visitor, callback, ...)                                                    \
    ((record)->body.failed ? error_malformed()                                                     \
     : (visitor)->callback ? (visitor)->callback((visitor)->context, __VA_ARGS__)                  \
                           : NULL)

void batch_add_property(struct record_batch *batch, const char *key, const char *value)
{
    put_string(&batch->body, key);
    put_string(&batch->body, value);
    close_record(batch, TAG_PROPERTY, 0);
}

static struct usp_error *read_property(struct record *record, const struct record_visitor *visitor)
{
    const char *key = cursor_string(&record->body);
    const char *value = cursor_string(&record->body);
    return DELIVER(record, visitor, property, key, value);
}

void batch_add_event(struct record_batch *batch, const struct event_info *event)
{
    struct buffer *body = &batch->body;
    buffer_put_varint(body, event->id);
    buffer_put_varint(body, event->kind);
    put_string(body, event->name);
    buffer_put_varint(body, event->frequency);
    buffer_put_varint(body, event->period);
    buffer_put_varint(body, event->is_aggregated ? EVENT_IS_AGGREGATED : 0);
    buffer_put_varint(body, event->extra_fields);
    put_blob(body, event->perf_attr);
    put_string(body, event->trace_format);
    close_record(batch, TAG_EVENT, 0);
}

static struct usp_error *read_event(struct record *record, const struct record_visitor *visitor)
{
    struct cursor *body = &record->body;
    struct event_info event;
    event.id = cursor_varint(body);
    uint64_t kind = cursor_varint(body);
    event.kind = kind <= EVENT_OFF_CPU ? kind : EVENT_COUNTER;
    event.name = cursor_string(body);
    event.frequency = cursor_varint(body);
    event.period = cursor_varint(body);
    event.is_aggregated = cursor_varint(body) & EVENT_IS_AGGREGATED;
    event.extra_fields = cursor_varint(body);
    event.perf_attr = cursor_blob(body);
    event.trace_format = cursor_optional_string(body);
    if (event.id >= MAX_EVENTS)
        cursor_fail(body);
    return DELIVER(record, visitor, event, &event);
}

void batch_add_binary(struct record_batch *batch, const struct binary_info *binary)
{
    struct buffer *body = &batch->body;
    buffer_put_varint(body, binary->id);
    buffer_put_varint(body, binary->kind);
    put_string(body, binary->path);
    put_blob(body, (struct bytes){binary->build_id.bytes, binary->build_id.size});
    buffer_put_zigzag(body, binary->address_delta);
    close_record(batch, TAG_BINARY, 0);
}

static struct usp_error *read_binary(struct record *record, const struct record_visitor *visitor)
{
    struct cursor *body = &record->body;
    struct binary_info binary = {0};
    binary.id = cursor_varint(body);
    uint64_t kind = cursor_varint(body);
    binary.kind = kind <= BINARY_NAMED ? kind : BINARY_NAMED;
    binary.path = cursor_string(body);
    struct bytes build_id = cursor_blob(body);
    binary.address_delta = cursor_zigzag(body);
    if (build_id.size > BUILD_ID_MAX_SIZE || !binary.id)
        return error_malformed();
    binary.build_id.size = build_id.size;
    memcpy(binary.build_id.bytes, build_id.data, build_id.size);
    return DELIVER(record, visitor, binary, &binary);
}

void batch_add_tracking(struct record_batch *batch, const struct tracking *record)
{
    struct buffer *body = &batch->body;
    const struct mapping *mapping = &record->mapping;
    buffer_put_zigzag(body, record->pid);
    buffer_put_zigzag(body, (int64_t)record->tid - record->pid);
    if (record->kind == TRACK_FORK) {
        buffer_put_zigzag(body, record->parent_pid);
        buffer_put_zigzag(body, (int64_t)record->parent_tid - record->parent_pid);
    }
    if (record->kind == TRACK_COMM || record->kind == TRACK_EXEC)
        put_string(body, record->comm);
    if (record->kind == TRACK_MAP || record->kind == TRACK_UNMAP) {
        buffer_put_varint(body, mapping->start);
        buffer_put_varint(body, mapping->end - mapping->start);
    }
    if (record->kind == TRACK_MAP) {
        buffer_put_varint(body, mapping->offset);
        buffer_put_varint(body, mapping->binary);
    }
    close_record(batch, record->kind, record->time);
}

static struct usp_error *read_tracking(struct record *record, const struct record_visitor *visitor)
{
    if (record->tag > TRACK_UNMAP)
        return NULL;
    struct cursor *body = &record->body;
    struct tracking tracking = {.kind = record->tag, .time = record->time};
    struct mapping *mapping = &tracking.mapping;
    tracking.pid = (int32_t)cursor_zigzag(body);
    tracking.tid = (int32_t)((uint64_t)tracking.pid + cursor_zigzag(body));
    if (tracking.kind == TRACK_FORK) {
        tracking.parent_pid = (int32_t)cursor_zigzag(body);
        tracking.parent_tid = (int32_t)((uint64_t)tracking.parent_pid + cursor_zigzag(body));
    }
    if (tracking.kind == TRACK_COMM || tracking.kind == TRACK_EXEC)
        tracking.comm = cursor_string(body);
    if (tracking.kind == TRACK_MAP || tracking.kind == TRACK_UNMAP) {
        mapping->start = cursor_varint(body);
        mapping->end = mapping->start + cursor_varint(body);
    }
    if (tracking.kind == TRACK_MAP) {
        mapping->offset = cursor_varint(body);
        mapping->binary = cursor_varint(body);
    }
    return DELIVER(record, visitor, tracking, &tracking);
}

void batch_add_note(struct record_batch *batch, const struct note *note)
{
    struct buffer *body = &batch->body;
    buffer_put_varint(body, note->event + 1);
    buffer_put_varint(body, (uint32_t)note->cpu + 1);
    buffer_put_varint(body, note->cause);
    buffer_put_varint(body, note->count);
    put_string(body, note->text);
    close_record(batch, note->kind, note->time);
}

static struct usp_error *read_note(struct record *record, const struct record_visitor *visitor)
{
    if (record->tag > NOTE_CHANGE)
        return NULL;
    struct cursor *body = &record->body;
    struct note note = {.kind = record->tag, .time = record->time};
    note.event = cursor_varint(body) - 1;
    note.cpu = (int32_t)(cursor_varint(body) - 1);
    uint64_t cause = cursor_varint(body);
    note.cause = MIN(cause, LOSS_CAUSE_COUNT);
    note.count = cursor_varint(body);
    note.text = cursor_string(body);
    return DELIVER(record, visitor, note, &note);
}

void batch_add_carried(struct record_batch *batch, const struct carried *carried)
{
    buffer_put_varint(&batch->body, carried->type);
    put_blob(&batch->body, carried->bytes);
    close_record(batch, carried->kind, carried->time);
}

static struct usp_error *read_carried(struct record *record, const struct record_visitor *visitor)
{
    if (record->tag > CARRIED_AUX)
        return NULL;
    struct carried carried = {.kind = record->tag, .time = record->time};
    carried.type = cursor_varint(&record->body);
    carried.bytes = cursor_blob(&record->body);
    return DELIVER(record, visitor, carried, &carried);
}

static struct usp_error *read_record(unsigned kind, struct record *record,
                                     const struct record_visitor *visitor)
{
    if (kind == CHUNK_TRACKING)
        return read_tracking(record, visitor);
    if (kind == CHUNK_NOTES)
        return read_note(record, visitor);
    if (kind != CHUNK_CATALOG)
        return read_carried(record, visitor);
    switch (record->tag) {
    case TAG_PROPERTY:
        return read_property(record, visitor);
    case TAG_EVENT:
        return read_event(record, visitor);
    case TAG_BINARY:
        return read_binary(record, visitor);
    default:
        return NULL;
    }
}

struct usp_error *records_decode(struct opener *opener, const struct chunk *chunk,
                                 const struct record_visitor *visitor)
{
    unsigned kind = chunk->header.kind;
    if (kind == CHUNK_SYMBOLS)
        return symbols_decode(opener, chunk, &visitor->symbols);
    if (kind < CHUNK_CATALOG || kind > CHUNK_AUX)
        return NULL;
    struct cursor column;
    TRY(opener_open(opener, chunk, &column, 1));
    struct record record = {0};
    for (uint32_t i = 0; i < chunk->header.count; i++) {
        record.tag = cursor_varint(&column);
        record.time += cursor_zigzag(&column);
        record.body = cursor_slice(&column, cursor_varint(&column));
        if (column.failed)
            return error_malformed();
        TRY(read_record(kind, &record, visitor));
    }
    return cursor_left(&column) ? error_malformed() : NULL;
}

struct usp_error *chunk_visit_records(const struct chunk *chunk,
                                      const struct record_visitor *visitor)
{
    CLEANUP(opener_free) struct opener opener = {0};
    return records_decode(&opener, chunk, visitor);
}
