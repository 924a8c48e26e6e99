/* The events and features of an exported perf.data. */
#include <time.h>

#include "export/perf_file.h"
#include "model/properties.h"

#define ALWAYS_WRITTEN                                                                             \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_PERIOD)
#define KNOWN_BRANCH_TYPES (BRANCH_HAS_COUNTERS - 1)
#define KNOWN_READ_FORMATS (PERF_FORMAT_LOST * 2ULL - 1)
/* Flags after `sigtrap` are newer than perf 6.1, which refuses them. */
#define KNOWN_FLAG_COUNT 38
#define FLAGS_OFFSET (offsetof(struct perf_event_attr, read_format) + sizeof(uint64_t))

static struct perf_event_attr attr_for(const struct event_info *info)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_RAW};
    if (info->perf_attr.size) {
        memcpy(&attr, info->perf_attr.data, MIN(info->perf_attr.size, sizeof(attr)));
        return attr;
    }
    if (info->kind == EVENT_CLOCK)
        attr = (struct perf_event_attr){PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    else if (info->trace_format)
        attr.type = PERF_TYPE_TRACEPOINT;
    attr.freq = info->frequency != 0;
    attr.sample_period = info->frequency ?: info->period ?: 1;
    return attr;
}

static void keep_known_flags(struct perf_event_attr *attr)
{
    uint64_t flags;
    memcpy(&flags, (uint8_t *)attr + FLAGS_OFFSET, sizeof(flags));
    flags &= (1ULL << KNOWN_FLAG_COUNT) - 1;
    memcpy((uint8_t *)attr + FLAGS_OFFSET, &flags, sizeof(flags));
}

static void settle(struct written_event *event, uint64_t fields)
{
    struct perf_event_attr *attr = &event->attr;
    attr->sample_type = fields | ALWAYS_WRITTEN;
    attr->sample_id_all = true;
    attr->exclude_callchain_user = false;
    attr->sample_stack_user = 0;
    attr->sample_max_stack = 0;
    if (!(fields & PERF_SAMPLE_REGS_USER))
        attr->sample_regs_user = 0;
    attr->branch_sample_type &= KNOWN_BRANCH_TYPES;
    attr->read_format &= KNOWN_READ_FORMATS;
    keep_known_flags(attr);
    /* perf refuses a tracepoint that it has no format for. */
    if (attr->type == PERF_TYPE_TRACEPOINT && !(event->trace_format && (fields & PERF_SAMPLE_RAW)))
        attr->type = PERF_TYPE_RAW;
    if (attr->type != PERF_TYPE_TRACEPOINT)
        event->trace_format = NULL;
}

struct attr_users {
    const struct event_info *first;
    VECTOR(struct surveyed_event *) unclaimed; /* of the origin; the last comes first */
};

/* The recording's events, by the attr that they were imported with. */
struct attr_index {
    struct intern_table attrs;
    VECTOR(struct attr_users) users; /* by the id of the attr */
};

static void attr_index_free(struct attr_index *index)
{
    intern_free(&index->attrs);
    vector_each(users, &index->users)
        vector_free(&users->unclaimed);
    vector_free(&index->users);
}

/* NULL without memory. */
static struct attr_users *users_of(struct attr_index *index, struct bytes attr)
{
    uint32_t id = intern(&index->attrs, attr.data, attr.size);
    return id != INTERN_NONE && vector_resize(&index->users, index->attrs.keys.count)
               ? &index->users.items[id]
               : NULL;
}

static struct usp_error *index_attrs(const struct perf_export *export, struct attr_index *index)
{
    struct attr_users *users;
    for (size_t i = recording_event_count(export->recording); i--;) {
        const struct event_info *info = &recording_event(export->recording, i)->info;
        TRY_ALLOC(users = users_of(index, info->perf_attr));
        users->first = info;
    }
    for (size_t i = export->survey.events.count; i--;) {
        struct surveyed_event *event = export->survey.events.items[i];
        TRY_ALLOC(users = users_of(index, event->layout->perf_attr));
        TRY_ALLOC(event->source != export->origin || vector_push(&users->unclaimed, event));
    }
    return NULL;
}

static uint64_t fields_of(const struct perf_export *export, const struct surveyed_event *event)
{
    uint64_t fields = event->layout->extra_fields;
    /* Counters are known by ids that only the origin's events keep. */
    if (event->written >= export->original.events.count)
        fields = (fields & ~(uint64_t)PERF_SAMPLE_READ) | PERF_SAMPLE_TIME;
    return fields | (event->has_times ? PERF_SAMPLE_TIME : 0) |
           (event->has_cpus ? PERF_SAMPLE_CPU : 0) |
           (event->has_stacks ? PERF_SAMPLE_CALLCHAIN : 0);
}

/* An event without samples still explains AUX data, context switches and groups. */
static struct usp_error *add_original(struct perf_export *export, struct attr_index *index,
                                      const struct perf_event *original)
{
    struct written_event event = {original->attr, original->name ?: "dummy"};
    uint64_t fields = original->layout.fields & (PERF_SAMPLE_TIME | PERF_SAMPLE_CPU);
    struct attr_users *users = users_of(index, original->stored_attr);
    TRY_ALLOC(users);
    const struct event_info *info = users->first;
    if (users->unclaimed.count) {
        struct surveyed_event *surveyed = users->unclaimed.items[--users->unclaimed.count];
        surveyed->written = original->index;
        fields |= fields_of(export, surveyed);
        info = surveyed->layout;
    } else if (info) {
        fields |= info->extra_fields;
    }
    if (info) {
        event.name = info->name;
        event.trace_format = info->trace_format;
    }
    settle(&event, fields);
    TRY_ALLOC(vector_push(&export->writer.events, event));
    vector_each(id, &original->ids)
        if (*id)
            TRY_ALLOC(vector_push(&vector_last(&export->writer.events)->ids, *id));
    return NULL;
}

static struct usp_error *add_event(struct perf_export *export, const struct event_info *info,
                                   uint64_t fields)
{
    struct written_event event = {attr_for(info), info->name, info->trace_format};
    /* perf wants one read format for all events. */
    if (export->writer.events.count)
        event.attr.read_format = export->writer.events.items[0].attr.read_format;
    settle(&event, fields);
    TRY_ALLOC(vector_push(&export->writer.events, event));
    return NULL;
}

static struct usp_error *add_events(struct perf_export *export)
{
    struct perf_writer *writer = &export->writer;
    vector_each(event, &export->survey.events)
        (*event)->written = UINT32_MAX;
    CLEANUP(attr_index_free) struct attr_index index = {0};
    TRY(index_attrs(export, &index));
    vector_each(original, &export->original.events)
        TRY(add_original(export, &index, *original));
    vector_each(event, &export->survey.events)
        if ((*event)->written == UINT32_MAX) {
            (*event)->written = writer->events.count;
            TRY(add_event(export, (*event)->layout, fields_of(export, *event)));
        }
    if (!writer->events.count)
        TRY(add_event(export, &(struct event_info){.name = "samples"}, PERF_SAMPLE_TIME));
    uint64_t id = 1;
    vector_each(event, &writer->events) {
        while (map_find(&export->original.events_by_id, id))
            id++;
        if (!event->ids.count)
            TRY_ALLOC(vector_push(&event->ids, id++));
    }
    return NULL;
}

struct usp_error *perf_export_end_record(struct perf_export *export, size_t event,
                                         struct perf_sample trailer)
{
    const struct written_event *written = &export->writer.events.items[event];
    trailer.id = trailer.id ?: written->ids.items[0];
    perf_trailer_put(&export->writer.pending, &trailer, written->attr.sample_type);
    return perf_writer_end(&export->writer);
}

void perf_export_put_build_id(struct buffer *out, const struct build_id *id, size_t size_at)
{
    uint8_t field[BUILD_ID_FIELD_SIZE] = {0};
    field[size_at] = MIN(id->size, STORED_BUILD_ID_SIZE);
    memcpy(field + (size_at ? 0 : sizeof(uint32_t)), id->bytes, field[size_at]);
    buffer_put(out, field, sizeof(field));
}

static bool has_feature(const struct perf_export *export, uint32_t number)
{
    vector_each(feature, &export->writer.features)
        if (feature->number == number)
            return true;
    return false;
}

static struct usp_error *add_build_ids(struct perf_export *export)
{
    CLEANUP(buffer_free) struct buffer entry = {0};
    struct buffer *body = perf_writer_feature(&export->writer, FEATURE_BUILD_ID);
    TRY_ALLOC(body);
    vector_each(each, &export->survey.binaries) {
        const struct surveyed_binary *binary = *each;
        const struct build_id *id = &binary->recorded->info.build_id;
        if (!id->size || (binary->is_kernel && binary != export->survey.kernel))
            continue;
        entry.size = 0;
        buffer_put_u32(&entry, UINT32_MAX); /* the host, not a guest */
        perf_export_put_build_id(&entry, id, STORED_BUILD_ID_SIZE);
        perf_put_padded(&entry, binary->is_kernel ? KERNEL_MAP_NAME : binary->path);
        uint16_t mode = binary->is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
        struct perf_event_header header = {0, mode | MISC_BUILD_ID_SIZE,
                                           sizeof(header) + entry.size};
        buffer_put(body, &header, sizeof(header));
        buffer_put(body, entry.data, entry.size);
    }
    return buffer_check(&entry);
}

static void put_property(struct buffer *body, uint32_t feature, const char *text)
{
    if (feature == FEATURE_CPU_COUNTS) {
        buffer_put_u32(body, strtoul(text, NULL, 10));
        buffer_put_u32(body, strtoul(text, NULL, 10));
    } else if (feature == FEATURE_WALL_CLOCK) {
        buffer_put_u32(body, 1); /* version */
        buffer_put_u32(body, CLOCK_MONOTONIC);
        buffer_put_u64(body, strtoll(text, NULL, 10));
        buffer_put_u64(body, 0);
    } else {
        if (feature == FEATURE_COMMAND_LINE)
            buffer_put_u32(body, 1);
        perf_put_string(body, text);
    }
}

struct usp_error *perf_export_describe(struct perf_export *export)
{
    static const struct {
        uint32_t feature;
        const char *key;
    } properties[] = {
        {FEATURE_HOSTNAME, PROPERTY_HOST},
        {FEATURE_OS_RELEASE, PROPERTY_KERNEL},
        {FEATURE_ARCH, PROPERTY_ARCH},
        {FEATURE_CPU_COUNTS, PROPERTY_CPUS},
        {FEATURE_COMMAND_LINE, PROPERTY_COMMAND},
        {FEATURE_WALL_CLOCK, PROPERTY_WALL_OFFSET},
    };
    for (size_t i = 0; i < ARRAY_SIZE(properties); i++) {
        const char *text = recording_property(export->recording, properties[i].key);
        if (!text || has_feature(export, properties[i].feature))
            continue;
        struct buffer *body = perf_writer_feature(&export->writer, properties[i].feature);
        TRY_ALLOC(body);
        put_property(body, properties[i].feature, text);
    }
    if (!has_feature(export, FEATURE_BUILD_ID))
        TRY(add_build_ids(export));
    return add_events(export);
}
