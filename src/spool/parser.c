#include "spool/parser.h"

#include <errno.h>

#include "base/io.h"
#include "spool/layout.h"

#define READ_SIZE 65536
/* Less, since most of what follows a header is skipped. */
#define HOP_READ_SIZE 4096

struct chunk_parser {
    struct buffer window; /* the input from `window_offset` on */
    uint64_t window_offset;
    uint64_t offset; /* of the first byte that is not yet understood */
    int fd;          /* -1 if the input is fed */
    const char *name;
    bool has_ended; /* nothing more will be fed */
    bool is_recognised, is_in_copy, is_closed;
    bool is_in_damage, copy_is_damaged;
    uint64_t searched_until; /* the end of the last bad payload that was searched for chunks */
    struct copy_tally tally;
    struct damage damage;
};

enum step {
    STEP_MOVED,
    STEP_FOUND,
    STEP_STARVED,
};

void damage_add(struct damage *sum, const struct damage *more)
{
    if (!sum->regions)
        sum->first_offset = more->first_offset;
    sum->regions += more->regions;
    sum->bytes += more->bytes;
    sum->unfinished_copies += more->unfinished_copies;
    sum->wrong_tallies += more->wrong_tallies;
    sum->malformed_chunks += more->malformed_chunks;
    sum->unreadable_samples += more->unreadable_samples;
}

struct chunk_parser *chunk_parser_for_file(int fd, uint64_t offset, const char *name)
{
    struct chunk_parser *parser = malloc(sizeof(*parser));
    if (parser)
        *parser = (struct chunk_parser){.window_offset = offset,
                                        .offset = offset,
                                        .fd = fd,
                                        .name = name,
                                        .has_ended = fd >= 0};
    return parser;
}

struct chunk_parser *chunk_parser_new(void)
{
    return chunk_parser_for_file(-1, 0, NULL);
}

void chunk_parser_free(struct chunk_parser *parser)
{
    if (parser)
        buffer_free(&parser->window);
    free(parser);
}

struct usp_error *chunk_parser_feed(struct chunk_parser *parser, const void *data, size_t size)
{
    size_t used = parser->offset - parser->window_offset;
    if (used >= parser->window.size - used) {
        buffer_consume(&parser->window, used);
        parser->window_offset = parser->offset;
    }
    buffer_put(&parser->window, data, size);
    return buffer_check(&parser->window);
}

void chunk_parser_finish(struct chunk_parser *parser)
{
    parser->has_ended = true;
}

bool chunk_parser_is_closed(const struct chunk_parser *parser)
{
    return parser->is_closed;
}

const struct damage *chunk_parser_damage(const struct chunk_parser *parser)
{
    return &parser->damage;
}

static struct usp_error *refill(struct chunk_parser *parser, uint64_t offset, size_t wanted)
{
    struct buffer *window = &parser->window;
    window->size = 0;
    parser->window_offset = offset;
    /* In steps, so that a length from the file allocates no more than the file holds. */
    while (window->size < wanted) {
        size_t step = MIN(MAX(wanted - window->size, HOP_READ_SIZE), window->size + READ_SIZE);
        uint8_t *end = buffer_reserve(window, step);
        TRY_ALLOC(end);
        ssize_t got = pread(parser->fd, end, step, (off_t)(offset + window->size));
        if (got < 0 && errno != EINTR)
            return error_system(errno, "cannot read %s", parser->name);
        if (!got)
            break;
        window->size += MAX(got, 0);
    }
    return NULL;
}

/* The input from `offset` on: at least `wanted` bytes if it has them. Ends earlier views. */
static struct usp_error *peek(struct chunk_parser *parser, uint64_t offset, size_t wanted,
                              struct bytes *view)
{
    if (parser->fd >= 0 && (offset < parser->window_offset ||
                            offset + wanted > parser->window_offset + parser->window.size))
        TRY(refill(parser, offset, wanted));
    size_t start = offset - parser->window_offset;
    *view = (struct bytes){(const uint8_t *)"", 0};
    if (start < parser->window.size)
        *view = (struct bytes){parser->window.data + start, parser->window.size - start};
    return NULL;
}

static void skip_damage(struct chunk_parser *parser, size_t size)
{
    if (!parser->is_in_damage && !parser->damage.regions++)
        parser->damage.first_offset = parser->offset;
    parser->damage.bytes += size;
    parser->offset += size;
    parser->is_in_damage = parser->copy_is_damaged = true;
    parser->is_closed = false;
}

/* Both the file's magic and a chunk's sync mark start with the same byte. */
static void skip_to_next_mark(struct chunk_parser *parser, struct bytes view)
{
    const uint8_t *next = memchr(view.data + 1, (uint8_t)CHUNK_SYNC[0], view.size - 1);
    skip_damage(parser, next ? (size_t)(next - view.data) : view.size);
}

static void leave_copy_unfinished(struct chunk_parser *parser)
{
    parser->damage.unfinished_copies += parser->is_in_copy;
    parser->is_in_copy = false;
}

static struct usp_error *begin_copy(struct chunk_parser *parser, unsigned major, unsigned minor)
{
    if (major != SPOOL_MAJOR_VERSION)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "the recording has format version %u.%u, and this unspool reads %u.x; "
                         "install a newer unspool",
                         major, minor, SPOOL_MAJOR_VERSION);
    leave_copy_unfinished(parser);
    parser->tally = (struct copy_tally){.size = SPOOL_FILE_HEADER_SIZE};
    parser->offset += SPOOL_FILE_HEADER_SIZE;
    parser->is_in_copy = true;
    parser->is_closed = parser->is_in_damage = parser->copy_is_damaged = false;
    return NULL;
}

static void end_copy(struct chunk_parser *parser, struct bytes payload)
{
    if (!parser->copy_is_damaged && (payload.size < END_PAYLOAD_SIZE ||
                                     memcmp(payload.data, &parser->tally, END_PAYLOAD_SIZE) != 0))
        parser->damage.wrong_tallies++;
    parser->tally = (struct copy_tally){0};
    parser->is_in_copy = parser->copy_is_damaged = false;
    parser->is_closed = true;
}

/* The payload may have been cut short, with good chunks where its rest should be. */
static void skip_bad_chunk(struct chunk_parser *parser, const struct chunk_header *header,
                           size_t size)
{
    if (chunk_has_samples(header->kind))
        parser->damage.unreadable_samples += header->count;
    /* Searching within every bad payload would take quadratic time. */
    bool is_nested = parser->offset < parser->searched_until;
    if (!is_nested)
        parser->searched_until = parser->offset + size;
    skip_damage(parser, is_nested ? size : CHUNK_HEADER_SIZE);
}

/* A chunk is left unread if nothing needs it yet, and the next one stands where it should. */
static struct usp_error *may_hop(struct chunk_parser *parser, const struct chunk_header *header,
                                 bool *hops)
{
    *hops = false;
    if (parser->fd < 0 || chunk_is_definition(header->kind) || header->kind == CHUNK_NOTES ||
        header->kind == CHUNK_END || !chunk_kind_name(header->kind))
        return NULL;
    struct bytes next;
    TRY(peek(parser, parser->offset + CHUNK_HEADER_SIZE + header->stored_size, CHUNK_HEADER_SIZE,
             &next));
    *hops = next.size >= CHUNK_SYNC_SIZE && !memcmp(next.data, CHUNK_SYNC, CHUNK_SYNC_SIZE);
    return NULL;
}

static struct usp_error *take_chunk(struct chunk_parser *parser, const struct stored_header *stored,
                                    const uint8_t *header_bytes, struct chunk_place *place,
                                    enum step *step)
{
    const struct chunk_header *header = &stored->header;
    size_t size = CHUNK_HEADER_SIZE + (size_t)header->stored_size;
    struct copy_tally tally = parser->tally;
    tally_add(&tally, header_bytes, size);
    *place = (struct chunk_place){*header, parser->offset, header_identity(header_bytes)};
    bool hops;
    struct bytes view = {0};
    TRY(may_hop(parser, header, &hops));
    if (!hops) {
        TRY(peek(parser, parser->offset, size, &view));
        if (view.size < size && !parser->has_ended) {
            *step = STEP_STARVED;
            return NULL;
        }
        if (view.size < size || !payload_verifies(stored, view.data + CHUNK_HEADER_SIZE)) {
            skip_bad_chunk(parser, header, MAX(MIN(size, view.size), CHUNK_HEADER_SIZE));
            return NULL;
        }
    }
    if (!hops && header->kind == CHUNK_END) {
        end_copy(parser, (struct bytes){view.data + CHUNK_HEADER_SIZE, header->stored_size});
    } else {
        if (!hops)
            TRY_ALLOC(place->chunk = chunk_copy(header, view.data));
        parser->tally = tally;
        parser->is_in_copy = true;
        parser->is_closed = false;
        *step = STEP_FOUND;
    }
    parser->offset += size;
    parser->is_in_damage = false;
    return NULL;
}

static struct usp_error *recognise(struct chunk_parser *parser, struct bytes view)
{
    if (!view.size)
        return error_new(USP_ERROR_FORMAT, "the input is empty; check what was to write it");
    if (!is_spool_file(view.data, view.size))
        return error_new(USP_ERROR_FORMAT,
                         "this is not a recording; make one with unspool record or unspool import");
    parser->is_recognised = parser->is_in_copy = true;
    return NULL;
}

static struct usp_error *advance(struct chunk_parser *parser, struct chunk_place *place,
                                 enum step *step)
{
    struct bytes view;
    TRY(peek(parser, parser->offset, CHUNK_HEADER_SIZE, &view));
    unsigned major, minor;
    bool starts_copy =
        view.size >= SPOOL_FILE_HEADER_SIZE && file_header_decode(view.data, &major, &minor);
    *step = STEP_MOVED;
    if (starts_copy) {
        parser->is_recognised = true;
        return begin_copy(parser, major, minor);
    }
    if (view.size < CHUNK_HEADER_SIZE && !parser->has_ended) {
        *step = STEP_STARVED;
        return NULL;
    }
    if (!parser->is_recognised)
        TRY(recognise(parser, view));
    struct stored_header stored;
    if (view.size >= CHUNK_HEADER_SIZE && header_decode(view.data, &stored))
        return take_chunk(parser, &stored, view.data, place, step);
    if (view.size) {
        skip_to_next_mark(parser, view);
    } else {
        leave_copy_unfinished(parser);
        *step = STEP_STARVED;
    }
    return NULL;
}

struct usp_error *chunk_parser_next_place(struct chunk_parser *parser, struct chunk_place *place,
                                          bool *found)
{
    enum step step = STEP_MOVED;
    while (step == STEP_MOVED)
        TRY(advance(parser, place, &step));
    *found = step == STEP_FOUND;
    return NULL;
}

struct usp_error *chunk_parser_next(struct chunk_parser *parser, struct chunk **chunk)
{
    struct chunk_place place = {0};
    bool found;
    *chunk = NULL;
    TRY(chunk_parser_next_place(parser, &place, &found));
    *chunk = place.chunk;
    return NULL;
}

static struct usp_error *pass_on(struct chunk_parser *parser, const char *name,
                                 struct chunk_sink *sink)
{
    for (;;) {
        AUTO(chunk) *chunk = NULL;
        struct usp_error *error = chunk_parser_next(parser, &chunk);
        if (error)
            return error_wrap(error, "%s", name);
        if (!chunk)
            return NULL;
        TRY(sink->put(sink, chunk));
    }
}

struct usp_error *read_chunks(int fd, struct bytes start, const char *name, struct chunk_sink *sink,
                              struct damage *damage)
{
    AUTO(chunk_parser) *parser = chunk_parser_new();
    AUTO_FREE uint8_t *block = malloc(READ_SIZE);
    TRY_ALLOC(parser && block);
    TRY(chunk_parser_feed(parser, start.data, start.size));
    while (!parser->has_ended) {
        /* Takes what is there, so that the chunks of a live pipe are not held back. */
        ssize_t count = read(fd, block, READ_SIZE);
        size_t got = count;
        if (count < 0)
            TRY(read_full(fd, block, 1, &got, name));
        TRY(chunk_parser_feed(parser, block, got));
        if (!got)
            chunk_parser_finish(parser);
        TRY(pass_on(parser, name, sink));
    }
    damage_add(damage, &parser->damage);
    return NULL;
}
