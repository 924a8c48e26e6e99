#include "perfdata/header.h"

#include "perfdata/swap.h"
#include "perfdata/tracing.h"

void perf_header_free(struct perf_header *header)
{
    vector_each(event, &header->events)
        vector_free(&(*event)->ids);
    vector_free(&header->events);
    map_free(&header->events_by_id);
    vector_free(&header->changes);
    map_free(&header->last_of_config);
    intern_free(&header->build_id_paths);
    vector_free(&header->build_ids);
    map_free(&header->tracepoints);
    arena_free(&header->storage);
}

static struct usp_error *add_id(struct perf_header *header, struct perf_event *event, uint64_t id)
{
    TRY_ALLOC(vector_push(&event->ids, id) && map_put_pointer(&header->events_by_id, id, event));
    return NULL;
}

static struct usp_error *link_format(struct perf_header *header, struct perf_event *event)
{
    const struct tracepoint_format *format =
        map_get_pointer(&header->tracepoints, event->attr.config);
    if (!format || event->attr.type != PERF_TYPE_TRACEPOINT)
        return NULL;
    event->trace_format = format->text;
    if (!event->name)
        event->name = format->name;
    TRY_ALLOC(vector_push(&header->changes, event));
    return NULL;
}

struct usp_error *perf_header_link_formats(struct perf_header *header)
{
    vector_each(event, &header->events)
        TRY(link_format(header, *event));
    return NULL;
}

static struct usp_error *join_ring(struct perf_header *header, struct perf_event *event)
{
    struct map_entry *entry = map_insert(&header->last_of_config, event->attr.config, NULL);
    TRY_ALLOC(entry);
    struct perf_event *last = entry->pointer ?: event;
    event->next_of_config = last->next_of_config;
    entry->pointer = last->next_of_config = event;
    return NULL;
}

/* The earliest event of the ring, which leaves it; or NULL. */
static struct perf_event *leave_ring(struct perf_header *header, uint64_t config)
{
    struct perf_event *last = map_get_pointer(&header->last_of_config, config);
    if (!last)
        return NULL;
    struct perf_event *first = last->next_of_config;
    last->next_of_config = first->next_of_config;
    if (first == last)
        map_remove(&header->last_of_config, config);
    return first;
}

/* The size that an attr claims; the first version left it 0. */
static uint32_t attr_size(const struct perf_header *header, struct bytes attr)
{
    struct cursor cursor = perf_cursor(header, attr);
    cursor_u32(&cursor);
    return cursor_u32(&cursor) ?: PERF_ATTR_SIZE_VER0;
}

struct usp_error *perf_header_add_event(struct perf_header *header, struct bytes attr,
                                        struct bytes ids)
{
    uint32_t claimed = attr_size(header, attr), size = MIN(claimed, attr.size);
    if (size < PERF_ATTR_SIZE_VER0 || size > PERF_MAX_ATTR_SIZE)
        return error_new(USP_ERROR_DAMAGED, "an event's attr has the impossible size %u", size);
    if (header->events.count == MAX_EVENTS)
        return error_new(USP_ERROR_LIMIT, "more than %u events; record fewer", MAX_EVENTS);
    struct perf_event *event = arena_alloc(&header->storage, sizeof(*event));
    uint8_t *stored = arena_copy(&header->storage, attr.data, size);
    TRY_ALLOC(event && stored);
    if (header->big_endian)
        swap_attr(stored, size);
    memcpy(stored + offsetof(struct perf_event_attr, size), &size, sizeof(size));
    memcpy(&event->attr, stored, MIN(size, sizeof(event->attr)));
    event->index = header->events.count;
    event->stored_attr = (struct bytes){stored, size};
    event->layout = sample_layout_of(event->stored_attr);
    header->has_stack_copies |= (event->layout.fields & PERF_SAMPLE_STACK_USER) != 0;
    TRY_ALLOC(vector_push(&header->events, event));
    TRY(link_format(header, event));
    TRY(join_ring(header, event));
    for (struct cursor cursor = perf_cursor(header, ids); cursor_left(&cursor) >= sizeof(uint64_t);)
        TRY(add_id(header, event, cursor_u64(&cursor)));
    return NULL;
}

struct usp_error *perf_header_name_event(struct perf_header *header, struct perf_event *event,
                                         struct bytes name)
{
    size_t length = name.size ? strnlen((const char *)name.data, name.size) : 0;
    if (!length)
        return NULL;
    const char *copy = arena_copy(&header->storage, name.data, length);
    TRY_ALLOC(copy && vector_push(&header->changes, event));
    event->name = copy;
    return NULL;
}

static struct bytes rest_of(const struct cursor *cursor)
{
    return (struct bytes){cursor->data + cursor->position, cursor_left(cursor)};
}

static struct usp_error *read_attr_record(struct perf_header *header, struct bytes body)
{
    size_t size = attr_size(header, body);
    if (size > body.size)
        return error_new(USP_ERROR_DAMAGED, "an event's attr is longer than its record");
    return perf_header_add_event(header, (struct bytes){body.data, size},
                                 (struct bytes){body.data + size, body.size - size});
}

static struct usp_error *read_event_update(struct perf_header *header, struct cursor *body)
{
    uint64_t kind = cursor_u64(body);
    struct perf_event *event = map_get_pointer(&header->events_by_id, cursor_u64(body));
    if (!event && header->events.count == 1)
        event = header->events.items[0];
    if (!event || kind != EVENT_UPDATE_NAME)
        return NULL;
    return perf_header_name_event(header, event, rest_of(body));
}

/* The oldest pipes name events by their config alone. */
static struct usp_error *read_event_type(struct perf_header *header, struct cursor *body)
{
    uint64_t config = cursor_u64(body);
    for (struct perf_event *event; (event = leave_ring(header, config));)
        if (!event->name)
            return perf_header_name_event(header, event, rest_of(body));
    return NULL;
}

/* simpleperf tells of ids that it opened after writing the header. */
static struct usp_error *read_event_ids(struct perf_header *header, struct cursor *body)
{
    for (uint64_t count = cursor_u64(body); count && !body->failed; count--) {
        uint64_t index = cursor_u64(body), id = cursor_u64(body);
        if (index < header->events.count && !body->failed)
            TRY(add_id(header, header->events.items[index], id));
    }
    return NULL;
}

struct usp_error *perf_header_read_record(struct perf_header *header, uint32_t type,
                                          struct bytes record)
{
    struct cursor body = perf_cursor(header, record);
    cursor_take(&body, RECORD_HEADER_SIZE);
    switch (type) {
    case RECORD_ATTR:
        return read_attr_record(header, rest_of(&body));
    case RECORD_EVENT_UPDATE:
        return read_event_update(header, &body);
    case RECORD_EVENT_TYPE:
        return read_event_type(header, &body);
    case RECORD_SIMPLEPERF_EVENT_ID:
        return read_event_ids(header, &body);
    case RECORD_BUILD_ID:
        return perf_header_read_feature(header, FEATURE_BUILD_ID, record);
    default:
        return NULL;
    }
}

struct build_id perf_header_build_id(const struct perf_header *header, const char *path)
{
    uint32_t id = intern_find(&header->build_id_paths, path, strlen(path));
    return id < header->build_ids.count ? header->build_ids.items[id] : (struct build_id){0};
}

static size_t size_of_words(uint64_t fields)
{
    return __builtin_popcountll(fields) * sizeof(uint64_t);
}

/* Where all events keep their id; beyond the body if they have none. */
static uint64_t id_position(const struct perf_event *first, bool is_sample, size_t body_size)
{
    uint64_t fields = is_sample ? first->layout.fields : perf_trailer_fields(first);
    if (fields & PERF_SAMPLE_IDENTIFIER)
        return is_sample ? 0 : body_size - sizeof(uint64_t);
    if (!(fields & PERF_SAMPLE_ID))
        return UINT64_MAX;
    if (is_sample)
        return size_of_words(
            fields & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
    return body_size -
           size_of_words(fields & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
}

const struct perf_event *perf_header_event_of(const struct perf_header *header, uint32_t type,
                                              struct bytes body)
{
    if (header->events.count <= 1)
        return header->events.count ? header->events.items[0] : NULL;
    const struct perf_event *first = header->events.items[0];
    bool is_sample = type == PERF_RECORD_SAMPLE;
    struct cursor cursor = perf_cursor(header, body);
    cursor_seek(&cursor, id_position(first, is_sample, body.size));
    uint64_t id = cursor_u64(&cursor);
    if (!id)
        return first;
    return map_get_pointer(&header->events_by_id, id) ?: (is_sample ? NULL : (void *)first);
}

bool perf_trailer_take(uint64_t fields, struct bytes *body, struct perf_sample *trailer)
{
    size_t size = size_of_words(fields);
    if (size > body->size)
        return false;
    body->size -= size;
    /* But for IDENTIFIER, which comes last, the fields have a sample's order. */
    struct sample_layout layout = {.fields = fields & ~(uint64_t)PERF_SAMPLE_IDENTIFIER};
    if (!perf_sample_parse(&layout, (struct bytes){body->data + body->size, size}, trailer))
        return false;
    if (fields & PERF_SAMPLE_IDENTIFIER)
        trailer->id = word_at((struct words){trailer->rest.data, 1}, 0);
    trailer->fields = fields;
    trailer->rest = (struct bytes){0};
    return true;
}

void perf_trailer_put(struct buffer *out, const struct perf_sample *trailer, uint64_t fields)
{
    perf_sample_put(out, trailer, fields & TRAILER_FIELDS & ~(uint64_t)PERF_SAMPLE_IDENTIFIER);
    if (fields & PERF_SAMPLE_IDENTIFIER)
        buffer_put_u64(out, trailer->id);
}
