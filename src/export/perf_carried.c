/* Gives back what an import carried: AUX data, header features and records of other kinds. */
#include "export/perf_file.h"

#define LAST_KERNEL_RECORD PERF_RECORD_AUX_OUTPUT_HW_ID
#define FIRST_UNKNOWN_FEATURE 32

static struct usp_error *find_origin(void *context, const struct recorded_source *source,
                                     const struct carried *carried)
{
    struct perf_export *export = context;
    if (carried->kind != CARRIED_RECORD || carried->type != RECORD_ATTR ||
        (export->origin && source != export->origin))
        return NULL;
    export->origin = source;
    return perf_header_read_record(&export->original, RECORD_ATTR, carried->bytes);
}

/* The others describe the original file's layout, or are written anew. */
static bool is_still_true(const struct perf_export *export, uint32_t feature)
{
    if (feature == FEATURE_BUILD_ID)
        return !export->survey.is_for_bundle && recording_source_count(export->recording) == 1;
    return feature > FEATURE_BUILD_ID && feature < FIRST_UNKNOWN_FEATURE &&
           feature != FEATURE_COMMAND_LINE && feature != FEATURE_EVENT_NAMES &&
           feature != FEATURE_AUX_INDEX && feature != FEATURE_DIRECTORY &&
           feature != FEATURE_COMPRESSED;
}

static struct usp_error *take_feature(void *context, const struct recorded_source *source,
                                      const struct carried *carried)
{
    struct perf_export *export = context;
    if (source != export->origin || carried->kind != CARRIED_FEATURE ||
        !is_still_true(export, carried->type))
        return NULL;
    struct buffer *body = perf_writer_feature(&export->writer, carried->type);
    TRY_ALLOC(body);
    buffer_put(body, carried->bytes.data, carried->bytes.size);
    return NULL;
}

struct usp_error *perf_export_read_origin(struct perf_export *export)
{
    TRY(recording_visit_carried(export->recording, find_origin, export));
    if (!export->origin || source_property(export->origin, PROPERTY_PERF_BIG_ENDIAN))
        return NULL;
    return recording_visit_carried(export->recording, take_feature, export);
}

static struct perf_event_header header_of(struct bytes record)
{
    struct perf_event_header header;
    memcpy(&header, record.data, sizeof(header));
    return header;
}

static struct bytes body_of(struct bytes record)
{
    return (struct bytes){record.data + RECORD_HEADER_SIZE, record.size - RECORD_HEADER_SIZE};
}

/* The events have other fields than they had, so the record gets a new trailer. */
static struct usp_error *write_kernel_record(struct perf_export *export, struct bytes record)
{
    struct perf_event_header header = header_of(record);
    struct bytes body = body_of(record);
    const struct perf_event *event = perf_header_event_of(&export->original, header.type, body);
    struct perf_sample trailer;
    if (!event || !perf_trailer_take(perf_trailer_fields(event), &body, &trailer))
        return NULL;
    if (map_get_pointer(&export->original.events_by_id, trailer.id) != event)
        trailer.id = 0;
    struct buffer *out = perf_writer_begin(&export->writer, header.type, header.misc);
    buffer_put(out, body.data, body.size);
    buffer_put(out, &(uint64_t){0}, -body.size % sizeof(uint64_t));
    return perf_export_end_record(export, event->index, trailer);
}

static bool describes_kernel_code(struct bytes record)
{
    struct perf_event_header header = header_of(record);
    return header.type == PERF_RECORD_KSYMBOL || header.type == PERF_RECORD_BPF_EVENT ||
           ((header.type == PERF_RECORD_MMAP || header.type == PERF_RECORD_MMAP2) &&
            (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL);
}

static struct usp_error *take_kernel_record(struct perf_export *export,
                                            const struct carried *carried)
{
    struct bytes bytes = carried->bytes;
    if (describes_kernel_code(bytes)) {
        /* A bundle has one table for the kernel, its modules and its BPF programs. */
        if (export->survey.is_for_bundle)
            return NULL;
        export->has_kernel_mapping |=
            memmem(bytes.data, bytes.size, KERNEL_MAP_NAME, strlen(KERNEL_MAP_NAME)) != NULL;
        if (!carried->time)
            return write_kernel_record(export, bytes);
    }
    struct timed_record timed = {carried->time, export->timed.count, bytes};
    TRY_ALLOC(timed.bytes.data = arena_copy(&export->timed_storage, bytes.data, bytes.size));
    TRY_ALLOC(vector_push(&export->timed, timed));
    return NULL;
}

static struct usp_error *take_record(void *context, const struct recorded_source *source,
                                     const struct carried *carried)
{
    struct perf_export *export = context;
    if (source != export->origin || carried->kind != CARRIED_RECORD ||
        carried->bytes.size < RECORD_HEADER_SIZE)
        return NULL;
    struct perf_event_header header = header_of(carried->bytes);
    if (header.type <= LAST_KERNEL_RECORD)
        return take_kernel_record(export, carried);
    /* perf stops at a type that it does not know, and decoding AUX data needs only these. */
    if (header.type != RECORD_ID_INDEX && header.type != RECORD_TIME_CONV &&
        header.type != RECORD_AUXTRACE_INFO && header.type != RECORD_AUXTRACE_ERROR)
        return NULL;
    struct bytes body = body_of(carried->bytes);
    buffer_put(perf_writer_begin(&export->writer, header.type, header.misc), body.data, body.size);
    return perf_writer_end(&export->writer);
}

static struct usp_error *take_aux(void *context, const struct recorded_source *source,
                                  const struct carried *carried)
{
    struct perf_export *export = context;
    return source == export->origin && carried->kind == CARRIED_AUX
               ? perf_writer_add_aux(&export->writer, carried->bytes)
               : NULL;
}

static int compare_timed(const void *left, const void *right)
{
    const struct timed_record *a = left, *b = right;
    return COMPARE(a->time, b->time) ?: COMPARE(a->arrival, b->arrival);
}

struct usp_error *perf_export_start_carried(struct perf_export *export)
{
    if (!export->origin)
        return NULL;
    TRY(recording_visit_carried(export->recording, take_record, export));
    vector_sort(&export->timed, compare_timed);
    return recording_visit_carried(export->recording, take_aux, export);
}

struct usp_error *perf_export_carry_before(struct perf_export *export, uint64_t time)
{
    while (export->next_timed < export->timed.count &&
           export->timed.items[export->next_timed].time < time)
        TRY(write_kernel_record(export, export->timed.items[export->next_timed++].bytes));
    return NULL;
}
