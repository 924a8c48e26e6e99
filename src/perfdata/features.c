/* The header features that an import needs. All of them are also carried as they are. */
#include "base/text.h"
#include "perfdata/header.h"
#include "perfdata/tracing.h"

#define MAX_PASSES 64

static struct bytes take_string(struct cursor *cursor)
{
    struct cursor text = cursor_slice(cursor, cursor_u32(cursor));
    return (struct bytes){text.data, strnlen((const char *)text.data, text.size)};
}

static struct usp_error *read_string(struct perf_header *header, struct cursor *body,
                                     const char **field)
{
    struct bytes text = take_string(body);
    if (text.size)
        TRY_ALLOC(*field = arena_copy(&header->storage, text.data, text.size));
    return NULL;
}

static struct usp_error *read_command(struct perf_header *header, struct cursor *body)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    struct cursor words = *body;
    /* hiperf writes one string, with no count of words before it. */
    uint32_t first = cursor_u32(&words);
    if (first == cursor_left(&words))
        return read_string(header, body, &header->command);
    for (uint32_t count = cursor_u32(body); count && !body->failed; count--) {
        struct bytes word = take_string(body);
        if (line.size)
            buffer_put_u8(&line, ' ');
        buffer_put(&line, word.data, word.size);
    }
    if (line.size)
        TRY_ALLOC(header->command = arena_copy(&header->storage, line.data, line.size));
    return buffer_check(&line);
}

static struct usp_error *read_event_names(struct perf_header *header, struct cursor *body)
{
    uint32_t count = cursor_u32(body), attr_size = cursor_u32(body);
    for (uint32_t i = 0; i < count && !body->failed; i++) {
        cursor_take(body, attr_size);
        uint64_t id_count = cursor_u32(body);
        struct bytes name = take_string(body);
        struct cursor ids = cursor_slice(body, id_count * sizeof(uint64_t));
        struct perf_event *event = map_get_pointer(&header->events_by_id, cursor_u64(&ids));
        if (!event && i < header->events.count)
            event = header->events.items[i];
        if (event)
            TRY(perf_header_name_event(header, event, name));
    }
    return NULL;
}

static struct build_id build_id_in(const uint8_t *field, uint16_t misc)
{
    static const uint8_t zeros[STORED_BUILD_ID_SIZE], shorter_sizes[] = {16, 8, 0};
    struct build_id id = {.size = STORED_BUILD_ID_SIZE};
    if (misc & MISC_BUILD_ID_SIZE) {
        id.size = MIN(field[STORED_BUILD_ID_SIZE], STORED_BUILD_ID_SIZE);
    } else {
        /* Old writers pad shorter IDs with zeros and do not say so. */
        for (size_t i = 0; i < ARRAY_SIZE(shorter_sizes); i++)
            if (!memcmp(field + shorter_sizes[i], zeros, id.size - shorter_sizes[i]))
                id.size = shorter_sizes[i];
    }
    memcpy(id.bytes, field, id.size);
    return id;
}

/* The kernel goes by its vmlinux's path where perf found one. */
static bool names_kernel(const char *path)
{
    const char *slash = strrchr(path, '/');
    return starts_with(path, KERNEL_MAP_NAME) || strstr(slash ?: path, "vmlinu");
}

static struct usp_error *read_build_ids(struct perf_header *header, struct cursor *body)
{
    while (cursor_left(body)) {
        cursor_u32(body);
        uint16_t misc = cursor_u16(body), size = cursor_u16(body);
        struct cursor entry = cursor_slice(body, (uint64_t)size - RECORD_HEADER_SIZE);
        cursor_u32(&entry);
        const uint8_t *field = cursor_take(&entry, BUILD_ID_FIELD_SIZE);
        const char *path = cursor_string(&entry);
        unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
        if (entry.failed) {
            cursor_fail(body);
        } else if (mode == PERF_RECORD_MISC_KERNEL && names_kernel(path)) {
            header->kernel_build_id = build_id_in(field, misc);
        } else if (mode != PERF_RECORD_MISC_GUEST_KERNEL && mode != PERF_RECORD_MISC_GUEST_USER) {
            uint32_t id = intern(&header->build_id_paths, path, strlen(path));
            TRY_ALLOC(id != INTERN_NONE &&
                      vector_resize(&header->build_ids, header->build_id_paths.keys.count));
            header->build_ids.items[id] = build_id_in(field, misc);
        }
    }
    return NULL;
}

static void read_wall_clock(struct perf_header *header, struct cursor *body)
{
    uint32_t version = cursor_u32(body);
    cursor_u32(body);
    uint64_t wall = cursor_u64(body), clock = cursor_u64(body);
    header->has_wall_offset = version == 1 && !body->failed;
    header->wall_offset = (int64_t)(wall - clock);
}

/* Each costs a pass over all events. Writers give one, or one of each kind. */
static struct usp_error *count_pass(struct perf_header *header)
{
    if (header->pass_count == MAX_PASSES)
        return error_new(USP_ERROR_DAMAGED, "more than %d tables of event formats or names",
                         MAX_PASSES);
    header->pass_count++;
    return NULL;
}

/* simpleperf's pairs of key and value. It lists events as lines of NAME,TYPE,CONFIG. */
static struct usp_error *read_meta_info(struct perf_header *header, struct cursor *body)
{
    while (cursor_left(body)) {
        const char *key = cursor_string(body), *line = cursor_string(body);
        if (strcmp(key, "event_type_info") != 0)
            continue;
        TRY(count_pass(header));
        vector_each(event, &header->events) {
            struct bytes name = {(const uint8_t *)line, strcspn(line, ",\n")};
            TRY(perf_header_name_event(header, *event, name));
            line = strchrnul(line, '\n');
            line += *line != 0;
        }
    }
    return NULL;
}

static struct usp_error *read_known(struct perf_header *header, uint32_t feature,
                                    struct cursor *body)
{
    switch (feature) {
    case FEATURE_TRACING_DATA:
        TRY(count_pass(header));
        TRY(tracing_data_read(body, &header->storage, &header->tracepoints));
        return perf_header_link_formats(header);
    case FEATURE_BUILD_ID:
        return read_build_ids(header, body);
    case FEATURE_HOSTNAME:
        return read_string(header, body, &header->host);
    case FEATURE_OS_RELEASE:
        return read_string(header, body, &header->release);
    case FEATURE_ARCH:
        return read_string(header, body, &header->arch);
    case FEATURE_CPU_COUNTS: {
        /* Available and online; writers disagree on the order. */
        uint32_t first = cursor_u32(body), second = cursor_u32(body);
        header->cpu_count = MIN(first, second);
        return NULL;
    }
    case FEATURE_COMMAND_LINE:
        return read_command(header, body);
    case FEATURE_EVENT_NAMES:
        return read_event_names(header, body);
    case FEATURE_WALL_CLOCK:
        read_wall_clock(header, body);
        return NULL;
    case FEATURE_SIMPLEPERF_META_INFO:
        return read_meta_info(header, body);
    default:
        return NULL;
    }
}

struct usp_error *perf_header_read_feature(struct perf_header *header, uint32_t feature,
                                           struct bytes body)
{
    struct cursor cursor = perf_cursor(header, body);
    if (body.size)
        TRY(read_known(header, feature, &cursor));
    if (cursor.failed)
        return error_new(USP_ERROR_DAMAGED, "header feature %u is malformed", feature);
    return NULL;
}
