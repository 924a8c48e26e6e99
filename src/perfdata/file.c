#include "perfdata/file.h"

#include <errno.h>
#include <inttypes.h>

#include "base/io.h"

#define FEATURE_WORDS (PERF_FEATURE_BITS / 64)
#define EVENT_TYPE_SIZE 72

struct section {
    uint64_t offset, size;
};

enum perf_mode perf_mode_of(struct bytes start, bool *big_endian)
{
    struct cursor cursor = cursor_over(start.data, start.size);
    const uint8_t *magic = cursor_take(&cursor, PERF_MAGIC_SIZE);
    if (!magic)
        return PERF_MODE_NONE;
    *big_endian = cursor.big_endian = !memcmp(magic, PERF_MAGIC_SWAPPED, PERF_MAGIC_SIZE);
    if (!*big_endian && memcmp(magic, PERF_MAGIC, PERF_MAGIC_SIZE) != 0)
        return PERF_MODE_NONE;
    return cursor_u64(&cursor) == PERF_PIPE_HEADER_SIZE ? PERF_MODE_PIPE : PERF_MODE_FILE;
}

static struct section take_section(struct cursor *cursor)
{
    struct section section = {.offset = cursor_u64(cursor)};
    section.size = cursor_u64(cursor);
    return section;
}

/* Replaces `contents`. USP_ERROR_DAMAGED if the section is not all there. */
static struct usp_error *read_section(const struct perf_file *file, struct section section,
                                      const char *what, struct buffer *contents)
{
    contents->size = 0;
    if (!section.size)
        return NULL;
    if (section.offset > file->size || section.size > file->size - section.offset)
        return error_new(USP_ERROR_DAMAGED, "the input ends before the end of %s", what);
    if (section.size > PERF_MAX_FEATURE_SIZE)
        return error_new(USP_ERROR_DAMAGED, "a size above %u MiB for %s",
                         PERF_MAX_FEATURE_SIZE >> 20, what);
    TRY_ALLOC(buffer_reserve(contents, section.size));
    errno = EIO;
    if (!read_at(file->fd, contents->data, section.size, file->start + section.offset))
        return error_system(errno, "cannot read %s", file->name);
    contents->size = section.size;
    return NULL;
}

static struct usp_error *read_events(const struct perf_file *file, struct perf_header *header,
                                     struct section section, uint64_t stride, struct faults *faults)
{
    CLEANUP(buffer_free) struct buffer entries = {0}, ids = {0};
    if (stride < PERF_ATTR_SIZE_VER0 + sizeof(struct section))
        return error_new(USP_ERROR_DAMAGED, "an impossible size for the events");
    TRY(read_section(file, section, "the events", &entries));
    uint64_t ids_left = MIN(file->size, PERF_MAX_FEATURE_SIZE);
    for (struct cursor table = perf_cursor(header, buffer_bytes(&entries));
         cursor_left(&table) >= stride;) {
        struct cursor attr = cursor_slice(&table, stride - sizeof(struct section));
        struct section place = take_section(&table);
        if (place.size > ids_left)
            place.offset = UINT64_MAX;
        TRY(faults_absorb(faults, read_section(file, place, "an event's ids", &ids),
                          section.offset + table.position - sizeof(place)));
        ids_left -= ids.size;
        TRY(perf_header_add_event(header, (struct bytes){attr.data, attr.size},
                                  buffer_bytes(&ids)));
    }
    return NULL;
}

/* Before FEATURE_EVENT_NAMES, a table held the bodies of EVENT_TYPE records. */
static struct usp_error *read_event_types(const struct perf_file *file, struct perf_header *header,
                                          struct section section)
{
    CLEANUP(buffer_free) struct buffer table = {0};
    TRY(read_section(file, section, "the event types", &table));
    size_t count = MIN(table.size / EVENT_TYPE_SIZE, header->events.count);
    for (size_t i = 0; i < count; i++) {
        uint8_t record[RECORD_HEADER_SIZE + EVENT_TYPE_SIZE] = {0};
        memcpy(record + RECORD_HEADER_SIZE, table.data + i * EVENT_TYPE_SIZE, EVENT_TYPE_SIZE);
        TRY(perf_header_read_record(header, RECORD_EVENT_TYPE,
                                    (struct bytes){record, sizeof(record)}));
    }
    return NULL;
}

static bool has_feature(const uint64_t *bitmap, unsigned feature)
{
    return bitmap[feature / 64] >> feature % 64 & 1;
}

/* The bitmap is of the writer's longs, whose width shows only in that a host name is always set. */
static void take_bitmap(struct cursor *cursor, uint64_t *bitmap)
{
    for (unsigned i = 0; i < FEATURE_WORDS; i++)
        bitmap[i] = cursor_u64(cursor);
    if (cursor->big_endian && !has_feature(bitmap, FEATURE_HOSTNAME) &&
        has_feature(bitmap, 32 + FEATURE_HOSTNAME))
        for (unsigned i = 0; i < FEATURE_WORDS; i++)
            bitmap[i] = bitmap[i] << 32 | bitmap[i] >> 32;
}

static struct usp_error *read_features(const struct perf_file *file, struct perf_header *header,
                                       const uint64_t *bitmap, const struct perf_visitor *visitor,
                                       struct faults *faults)
{
    CLEANUP(buffer_free) struct buffer slots = {0}, body = {0};
    struct section table = {.offset = file->data_end - file->start};
    for (unsigned i = 0; i < FEATURE_WORDS; i++)
        table.size += __builtin_popcountll(bitmap[i]) * sizeof(struct section);
    TRY(read_section(file, table, "the table of features", &slots));
    struct cursor cursor = perf_cursor(header, buffer_bytes(&slots));
    for (unsigned feature = 0; feature < PERF_FEATURE_BITS; feature++) {
        if (!has_feature(bitmap, feature))
            continue;
        struct section section = take_section(&cursor);
        /* Records may hold stack copies, and features are carried into the recording. */
        if (section.size && section.offset < table.offset)
            section.offset = UINT64_MAX;
        TRY(faults_absorb(faults, read_section(file, section, "a header feature", &body),
                          MIN(section.offset, file->size)));
        if (!body.size)
            continue;
        TRY(faults_absorb(faults, perf_header_read_feature(header, feature, buffer_bytes(&body)),
                          section.offset));
        TRY(visitor->feature(visitor->context, feature, buffer_bytes(&body)));
    }
    return NULL;
}

struct usp_error *perf_file_read_header(struct perf_file *file, struct perf_header *header,
                                        const struct perf_visitor *visitor, struct faults *faults)
{
    CLEANUP(buffer_free) struct buffer start = {0};
    TRY(read_section(file, (struct section){0, MIN(file->size, PERF_FILE_HEADER_SIZE)},
                     "the header", &start));
    struct cursor cursor = perf_cursor(header, buffer_bytes(&start));
    cursor_take(&cursor, PERF_MAGIC_SIZE);
    uint64_t header_size = cursor_u64(&cursor), stride = cursor_u64(&cursor);
    struct section events = take_section(&cursor), data = take_section(&cursor);
    struct section event_types = take_section(&cursor);
    uint64_t bitmap[FEATURE_WORDS] = {0};
    if (header_size >= PERF_FILE_HEADER_SIZE)
        take_bitmap(&cursor, bitmap);
    file->data_start = file->data_end = file->start + MIN(data.offset, file->size);
    if (cursor.failed) {
        faults_add(faults, "the input ends inside its header, at offset %" PRIu64, file->size);
        return NULL;
    }
    TRY(faults_absorb(faults, read_events(file, header, events, stride, faults), events.offset));
    file->is_in_folder = has_feature(bitmap, FEATURE_DIRECTORY);

    uint64_t available = file->start + file->size - file->data_start;
    file->data_end += data.size && data.size <= available ? data.size : available;
    if (!data.size)
        faults_add(faults, "perf did not finish the file, which ends at offset %" PRIu64,
                   file->size);
    else if (data.size > available || data.offset > file->size)
        faults_add(faults, "the input is cut at offset %" PRIu64, file->size);
    else
        TRY(faults_absorb(faults, read_features(file, header, bitmap, visitor, faults),
                          data.offset + data.size));
    return faults_absorb(faults, read_event_types(file, header, event_types), event_types.offset);
}
