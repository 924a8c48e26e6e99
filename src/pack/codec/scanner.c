#include "pack/codec/scanner.h"

#include <stdlib.h>
#include <unistd.h>

#include "pack/codec/integers.h"
#include "pack/codec/layout.h"

#define PIPE_HEADER_SIZE 16
#define FILE_HEADER_USED 56 /* up to the end of the data section's place */
#define SECTION_SIZE 16
#define MAX_EVENTS 4096
/* The kernel counts ids up, so those of one recording seldom share their low bits. */
#define ID_SLOTS 65536
#define TRAILERS 64

enum {
    SHAPE_TEXT,
    SHAPE_TRACE
};

enum phase {
    AT_START,
    AT_RECORDS,
    AT_UNKNOWN_BYTES,
};

struct scanner {
    enum phase phase;
    uint64_t offset;
    uint64_t records_end;
    uint64_t bytes_ahead; /* that lie before the next record */
    unsigned shape_ahead;
    bool big_endian, is_perf_data, copies_stacks, saw_samples, saw_file_events;
    uint64_t precompressed_size;

    unsigned event_count;
    struct layout events[MAX_EVENTS];
    uint16_t event_of_id[ID_SLOTS];

    struct plan *plan;
    /* Numbers in the plan; SHAPE_TEXT until a shape has one. */
    uint16_t sample_shapes[MAX_EVENTS];
    uint16_t record_shapes[UINT8_MAX + 1][TRAILERS];
};

struct scanner *scanner_new(void)
{
    return calloc(1, sizeof(struct scanner));
}

void scanner_free(struct scanner *scanner)
{
    free(scanner);
}

static bool add_event(struct scanner *scanner, const uint8_t *attr, size_t size)
{
    struct layout layout = layout_of_attr(attr, size, scanner->big_endian);
    scanner->copies_stacks |= layout_copies_stacks(&layout);
    if (scanner->event_count == MAX_EVENTS)
        return false;
    scanner->events[scanner->event_count++] = layout;
    return true;
}

static void add_ids_of_last_event(struct scanner *scanner, const uint8_t *ids, size_t size)
{
    for (size_t at = 0; at + WORD <= size; at += WORD)
        scanner->event_of_id[load64(ids + at, scanner->big_endian) % ID_SLOTS] =
            scanner->event_count - 1;
}

/* A perf.data file: its start in memory, or all of it behind a descriptor. */
struct file_view {
    struct bytes start;
    int fd;
};

static bool view_read(const struct file_view *file, uint64_t offset, uint8_t *to, size_t size)
{
    if (!file->start.data)
        return offset <= INT64_MAX && pread(file->fd, to, size, (off_t)offset) == (ssize_t)size;
    if (offset > file->start.size || size > file->start.size - offset)
        return false;
    memcpy(to, file->start.data + offset, size);
    return true;
}

static bool read_magic(struct scanner *scanner, const uint8_t *magic)
{
    bool big_endian = !memcmp(magic, "2ELIFREP", WORD);
    if (!big_endian && memcmp(magic, "PERFILE2", WORD) != 0)
        return false;
    scanner->big_endian = big_endian;
    return true;
}

static void read_file_events(struct scanner *scanner, const struct file_view *file)
{
    uint8_t header[FILE_HEADER_USED], attr[ATTR_PREFIX_SIZE], section[SECTION_SIZE], ids[4096];
    if (scanner->saw_file_events || !view_read(file, 0, header, sizeof(header)) ||
        !read_magic(scanner, header))
        return;
    bool big_endian = scanner->big_endian;
    uint64_t stride = load64(header + 16, big_endian), offset = load64(header + 24, big_endian);
    if (load64(header + 8, big_endian) < sizeof(header) || stride <= SECTION_SIZE)
        return;
    size_t attr_size = MIN(stride - SECTION_SIZE, sizeof(attr));
    uint64_t ids_allowed = 16 * WORD * ID_SLOTS;
    for (uint64_t count = load64(header + 32, big_endian) / stride; count--; offset += stride) {
        if (!view_read(file, offset, attr, attr_size) ||
            !view_read(file, offset + stride - SECTION_SIZE, section, sizeof(section)) ||
            !add_event(scanner, attr, attr_size))
            return;
        scanner->saw_file_events = true;
        uint64_t start = load64(section, big_endian);
        uint64_t size = MIN(load64(section + WORD, big_endian), ids_allowed);
        ids_allowed -= size;
        for (uint64_t at = 0; at < size; at += sizeof(ids)) {
            size_t step = MIN(size - at, sizeof(ids));
            if (view_read(file, start + at, ids, step))
                add_ids_of_last_event(scanner, ids, step);
        }
    }
}

void scanner_learn_events(struct scanner *scanner, int fd)
{
    read_file_events(scanner, &(struct file_view){.fd = fd});
}

static unsigned add_shape(struct plan *plan, struct shape shape)
{
    size_t number = plan->shapes.size / sizeof(shape);
    if (number == MAX_SHAPES)
        return SHAPE_TEXT;
    column_put(&plan->shapes, &shape, sizeof(shape));
    return plan->shapes.failed ? SHAPE_TEXT : number;
}

void scanner_start_block(struct scanner *scanner, struct plan *plan)
{
    scanner->plan = plan;
    plan->shapes.size = plan->items.size = 0;
    add_shape(plan, shape_of_text());
    add_shape(plan, shape_of_trace());
    memset(scanner->sample_shapes, 0, sizeof(scanner->sample_shapes));
    memset(scanner->record_shapes, 0, sizeof(scanner->record_shapes));
}

/* Joins neighbours, so that a pack does not depend on how its input was cut into reads. */
static size_t add_bytes(struct scanner *scanner, unsigned shape, size_t size)
{
    struct column *items = &scanner->plan->items;
    struct item *last = items->size ? (struct item *)(items->data + items->size) - 1 : NULL;
    if (last && last->shape == shape)
        last->slack += size;
    else
        column_put(items, &(struct item){shape, size}, sizeof(struct item));
    return size;
}

static unsigned choose_shape(struct scanner *scanner, uint8_t type, struct bytes record)
{
    unsigned event = 0, trailer = 0;
    if (type < RECORD_FIRST_OF_USER && scanner->event_count) {
        size_t at = layout_id_offset(&scanner->events[0], type, record.size);
        if (at)
            event = scanner->event_of_id[load64(record.data + at, scanner->big_endian) % ID_SLOTS];
        if (type == RECORD_SAMPLE) {
            uint16_t *shape = &scanner->sample_shapes[event];
            if (!*shape)
                *shape = add_shape(scanner->plan, shape_of_sample(&scanner->events[event], event));
            return *shape;
        }
        trailer = layout_trailer(&scanner->events[event]);
    }
    uint16_t *shape = &scanner->record_shapes[type][trailer];
    if (!*shape)
        *shape = add_shape(scanner->plan, shape_of_record(type, trailer));
    return *shape;
}

static size_t add_record(struct scanner *scanner, uint32_t type, struct bytes record)
{
    struct plan *plan = scanner->plan;
    struct item item = {SHAPE_TEXT};
    if (type <= UINT8_MAX)
        item.shape = choose_shape(scanner, type, record);
    if (item.shape == SHAPE_TEXT || !shape_fits((struct shape *)plan->shapes.data + item.shape,
                                                record, scanner->big_endian, &item.slack))
        return add_bytes(scanner, SHAPE_TEXT, record.size);
    column_put(&plan->items, &item, sizeof(item));
    return record.size;
}

static void expect_bytes(struct scanner *scanner, unsigned shape, uint64_t size)
{
    scanner->shape_ahead = shape;
    scanner->bytes_ahead = size;
}

static void learn_from_record(struct scanner *scanner, uint32_t type, struct bytes record)
{
    const uint8_t *body = record.data + RECORD_HEADER_SIZE;
    size_t size = record.size - RECORD_HEADER_SIZE;
    if (type == RECORD_SAMPLE) {
        scanner->saw_samples = true;
    } else if (type == RECORD_COMPRESSED || type == RECORD_COMPRESSED2) {
        scanner->precompressed_size += record.size;
    } else if (type == RECORD_AUXTRACE && size >= WORD) {
        expect_bytes(scanner, SHAPE_TRACE, load64(body, scanner->big_endian));
    } else if (type == RECORD_TRACING_DATA && size >= 4 && size <= WORD) {
        /* simpleperf's is longer, and has the data inside. */
        expect_bytes(scanner, SHAPE_TEXT, load32(body, scanner->big_endian));
    } else if (type == RECORD_ATTR && size >= WORD) {
        size_t attr_size = load32(body + 4, scanner->big_endian);
        if (attr_size <= size && add_event(scanner, body, attr_size))
            add_ids_of_last_event(scanner, body + attr_size, size - attr_size);
    }
}

/* Each scan_ function returns how much it planned, or 0 to wait for more. */
static size_t scan_unknown_bytes(struct scanner *scanner, struct bytes input)
{
    scanner->phase = AT_UNKNOWN_BYTES;
    return add_bytes(scanner, SHAPE_TEXT, input.size);
}

static size_t scan_bytes_ahead(struct scanner *scanner, struct bytes input)
{
    size_t size = MIN(scanner->bytes_ahead, input.size);
    scanner->bytes_ahead -= size;
    return add_bytes(scanner, scanner->shape_ahead, size);
}

static size_t scan_record(struct scanner *scanner, struct bytes input, bool must_advance)
{
    if (scanner->offset >= scanner->records_end)
        return scan_unknown_bytes(scanner, input);
    if (input.size < RECORD_HEADER_SIZE)
        return must_advance ? scan_unknown_bytes(scanner, input) : 0;
    uint32_t type = load32(input.data, scanner->big_endian);
    struct bytes record = {input.data, load16(input.data + 6, scanner->big_endian)};
    if (record.size < RECORD_HEADER_SIZE || type > UINT16_MAX)
        return scan_unknown_bytes(scanner, input);
    if (record.size > input.size) {
        if (!must_advance)
            return 0;
        scanner->saw_samples |= type == RECORD_SAMPLE;
        expect_bytes(scanner, SHAPE_TEXT, record.size);
        return scan_bytes_ahead(scanner, input);
    }
    learn_from_record(scanner, type, record);
    return add_record(scanner, type, record);
}

static size_t scan_start(struct scanner *scanner, struct bytes input, bool must_advance)
{
    if (input.size < FILE_HEADER_USED)
        return must_advance ? scan_unknown_bytes(scanner, input) : 0;
    uint64_t start = PIPE_HEADER_SIZE;
    scanner->records_end = UINT64_MAX;
    if (!read_magic(scanner, input.data)) {
        /* The data.N files of a directory are bare records. */
        scanner->is_perf_data = scanner->event_count > 0;
        if (!scanner->is_perf_data)
            return scan_unknown_bytes(scanner, input);
        scanner->phase = AT_RECORDS;
        return scan_record(scanner, input, must_advance);
    }
    scanner->is_perf_data = true;
    if (load64(input.data + 8, scanner->big_endian) != PIPE_HEADER_SIZE) {
        start = MAX(load64(input.data + 40, scanner->big_endian), FILE_HEADER_USED);
        if (start > input.size && !must_advance)
            return 0;
        read_file_events(scanner,
                         &(struct file_view){.start = {input.data, MIN(start, input.size)}});
        /* A recorder that was killed leaves a size of 0. */
        uint64_t size = load64(input.data + 48, scanner->big_endian);
        if (size)
            scanner->records_end = start + size;
    }
    scanner->phase = AT_RECORDS;
    expect_bytes(scanner, SHAPE_TEXT, start);
    return scan_bytes_ahead(scanner, input);
}

size_t scanner_scan(struct scanner *scanner, struct bytes input, bool must_advance)
{
    size_t done = 0;
    for (size_t step = 1; step && done < input.size; done += step, must_advance = false) {
        struct bytes rest = {input.data + done, input.size - done};
        if (scanner->phase == AT_START)
            step = scan_start(scanner, rest, must_advance);
        else if (scanner->phase == AT_UNKNOWN_BYTES)
            step = scan_unknown_bytes(scanner, rest);
        else if (scanner->bytes_ahead)
            step = scan_bytes_ahead(scanner, rest);
        else
            step = scan_record(scanner, rest, must_advance);
        scanner->offset += step;
    }
    scanner->plan->big_endian = scanner->big_endian;
    return done;
}

void scanner_summarize(const struct scanner *scanner, struct pack_summary *summary)
{
    summary->is_perf_data = scanner->is_perf_data;
    summary->lacks_events = scanner->saw_samples && !scanner->event_count;
    summary->precompressed_size = scanner->precompressed_size;
    summary->holds_stack_memory =
        scanner->copies_stacks && (scanner->saw_samples || scanner->precompressed_size);
}
