#include "import/perf_catalog.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/properties.h"

/* These have places of their own in a recording, or are used up by the import. */
#define FIELDS_NOT_IN_EXTRA                                                                        \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |                \
     PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |               \
     PERF_SAMPLE_STACK_USER)

void perf_catalog_free(struct perf_catalog *catalog)
{
    vector_free(&catalog->events);
    vector_free(&catalog->stale);
    arena_free(&catalog->storage);
}

static bool is_software(const struct perf_event *event, uint64_t config)
{
    return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == config;
}

static enum event_kind kind_of(const struct perf_event *event)
{
    if (event->attr.type == PERF_TYPE_TRACEPOINT)
        return EVENT_TRACEPOINT;
    if (is_software(event, PERF_COUNT_SW_CPU_CLOCK) || is_software(event, PERF_COUNT_SW_TASK_CLOCK))
        return EVENT_CLOCK;
    if (is_software(event, PERF_COUNT_SW_BPF_OUTPUT) && event->name &&
        starts_with(event->name, "offcpu-time"))
        return EVENT_OFF_CPU;
    return EVENT_COUNTER;
}

static uint64_t extra_fields_of(const struct perf_event *event)
{
    uint64_t fields = event->layout.fields, known = PERF_SAMPLE_WEIGHT_STRUCT * 2ULL - 1;
    uint64_t extra = fields & known & ~(uint64_t)FIELDS_NOT_IN_EXTRA;
    if (fields & PERF_SAMPLE_STACK_USER)
        extra &= ~(uint64_t)PERF_SAMPLE_REGS_USER;
    /* A precise address can differ from the one that the stack starts with. */
    if (event->attr.precise_ip && (fields & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)))
        extra |= fields & PERF_SAMPLE_IP;
    return extra;
}

const struct imported_event *perf_catalog_event(struct perf_catalog *catalog,
                                                const struct perf_event *event)
{
    if (LIKELY(event->index < catalog->events.count && catalog->events.items[event->index]))
        return catalog->events.items[event->index];
    struct imported_event *imported = arena_alloc(&catalog->storage, sizeof(*imported));
    if (!imported || !vector_resize(&catalog->events, catalog->header->events.count) ||
        !vector_push(&catalog->stale, event->index))
        return NULL;
    *imported = (struct imported_event){
        .id = catalog->event_count++,
        .kind = kind_of(event),
        .extra_fields = extra_fields_of(event),
        .perf = event,
        .chain_limit = event->attr.sample_max_stack ?: PERF_MAX_STACK_DEPTH,
        .has_lbr_stack = (event->layout.fields & PERF_SAMPLE_BRANCH_STACK) &&
                         (event->layout.fields & PERF_SAMPLE_CALLCHAIN) &&
                         (event->layout.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK),
    };
    return catalog->events.items[event->index] = imported;
}

uint32_t perf_catalog_note_event(struct perf_catalog *catalog, const struct perf_event *event)
{
    const struct imported_event *imported =
        is_software(event, PERF_COUNT_SW_DUMMY) ? NULL : perf_catalog_event(catalog, event);
    return imported ? imported->id : NOTE_ANY_EVENT;
}

static void put_default_name(struct buffer *name, const struct perf_event_attr *attr)
{
    static const char *const hardware[] = {
        "cycles",
        "instructions",
        "cache-references",
        "cache-misses",
        "branches",
        "branch-misses",
        "bus-cycles",
        "stalled-cycles-frontend",
        "stalled-cycles-backend",
        "ref-cycles",
    };
    static const char *const software[] = {
        "cpu-clock",        "task-clock",   "page-faults",  "context-switches",
        "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
        "emulation-faults", "dummy",        "bpf-output",   "cgroup-switches",
    };
    uint64_t config = attr->config;
    if (attr->type == PERF_TYPE_HARDWARE && config < ARRAY_SIZE(hardware))
        buffer_put_text(name, hardware[config]);
    else if (attr->type == PERF_TYPE_SOFTWARE && config < ARRAY_SIZE(software))
        buffer_put_text(name, software[config]);
    else if (attr->type == PERF_TYPE_RAW)
        buffer_printf(name, "r%" PRIx64, config);
    else
        buffer_printf(name, "type%u/config=0x%" PRIx64 "/", attr->type, config);
    if (attr->exclude_kernel != attr->exclude_user)
        buffer_put_text(name, attr->exclude_kernel ? ":u" : ":k");
}

static struct usp_error *define_event(struct perf_catalog *catalog,
                                      const struct imported_event *imported)
{
    const struct perf_event *event = imported->perf;
    CLEANUP(buffer_free) struct buffer default_name = {0};
    put_default_name(&default_name, &event->attr);
    struct event_info info = {
        .id = imported->id,
        .kind = imported->kind,
        .name = event->name ?: buffer_text(&default_name),
        .frequency = event->attr.freq ? event->attr.sample_freq : 0,
        .period = event->attr.freq ? 0 : event->attr.sample_period,
        .extra_fields = imported->extra_fields,
        .perf_attr = event->stored_attr,
        .trace_format = event->trace_format,
    };
    TRY(buffer_check(&default_name));
    return spool_define_event(catalog->job->source, &info);
}

/* Carried records and counter values name events by perf's ids, which only this explains. */
static struct usp_error *carry_attr(struct perf_catalog *catalog, const struct perf_event *event)
{
    size_t fixed_size = RECORD_HEADER_SIZE + event->stored_attr.size;
    size_t size = fixed_size + event->ids.count * sizeof(uint64_t);
    struct perf_event_header header = {RECORD_ATTR, 0, MIN(size, RECORD_MAX_SIZE)};
    CLEANUP(buffer_free) struct buffer record = {0};
    buffer_put(&record, &header, sizeof(header));
    buffer_put(&record, event->stored_attr.data, event->stored_attr.size);
    buffer_put(&record, event->ids.items, size - fixed_size);
    TRY(buffer_check(&record));
    struct carried carried = {CARRIED_RECORD, RECORD_ATTR, 0, buffer_bytes(&record)};
    return spool_add_carried(catalog->job->source, &carried);
}

static int compare_indexes(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

struct usp_error *perf_catalog_update(struct perf_catalog *catalog)
{
    const struct perf_header *header = catalog->header;
    for (; catalog->carried_attr_count < header->events.count; catalog->carried_attr_count++) {
        const struct perf_event *event = header->events.items[catalog->carried_attr_count];
        TRY(carry_attr(catalog, event));
        if (!is_software(event, PERF_COUNT_SW_DUMMY))
            TRY_ALLOC(perf_catalog_event(catalog, event));
    }
    while (catalog->seen_change_count < header->changes.count) {
        uint32_t index = header->changes.items[catalog->seen_change_count++]->index;
        if (index < catalog->events.count && catalog->events.items[index])
            TRY_ALLOC(vector_push(&catalog->stale, index));
    }
    vector_sort(&catalog->stale, compare_indexes);
    vector_each(index, &catalog->stale)
        if (index == catalog->stale.items || index[-1] != *index)
            TRY(define_event(catalog, catalog->events.items[*index]));
    catalog->stale.count = 0;
    return NULL;
}

static struct usp_error *set_text(struct perf_catalog *catalog, const char *key, const char *value)
{
    return value ? spool_set_property(catalog->job->source, key, value) : NULL;
}

static struct usp_error *set_number(struct perf_catalog *catalog, const char *key, int64_t value)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, value);
    return set_text(catalog, key, text);
}

static struct usp_error *set_property_from(struct perf_catalog *catalog, uint32_t feature)
{
    const struct perf_header *header = catalog->header;
    switch (feature) {
    case FEATURE_HOSTNAME:
        return set_text(catalog, PROPERTY_HOST, header->host);
    case FEATURE_OS_RELEASE:
        return set_text(catalog, PROPERTY_KERNEL, header->release);
    case FEATURE_ARCH:
        return set_text(catalog, PROPERTY_ARCH, header->arch);
    case FEATURE_COMMAND_LINE:
        return set_text(catalog, PROPERTY_COMMAND, header->command);
    case FEATURE_CPU_COUNTS:
        return set_number(catalog, PROPERTY_CPUS, header->cpu_count);
    case FEATURE_WALL_CLOCK:
        return header->has_wall_offset
                   ? set_number(catalog, PROPERTY_WALL_OFFSET, header->wall_offset)
                   : NULL;
    default:
        return NULL;
    }
}

struct usp_error *perf_catalog_add_feature(struct perf_catalog *catalog, uint32_t feature,
                                           struct bytes body)
{
    if (feature_is_private(feature) && !job_keeps_private_text(catalog->job))
        return NULL;
    TRY(set_property_from(catalog, feature));
    return spool_add_carried(catalog->job->source,
                             &(struct carried){CARRIED_FEATURE, feature, 0, body});
}
