#include "pack/reader.h"

#include <inttypes.h>
#include <string.h>

#include "pack/codec/codec.h"

_Static_assert(PACK_HEAD_SIZE == PACK_MAGIC_SIZE, "is_pack looks at the magic");

struct pack_reader {
    struct pack_source source;
    struct usp_error *read_error;
    struct unpacker *unpacker;
    enum pack_status status;
    struct unpacked block;
    struct bytes unread;
};

bool is_pack(struct bytes head)
{
    return head.size >= PACK_MAGIC_SIZE && !memcmp(head.data, PACK_MAGIC, PACK_MAGIC_SIZE);
}

static ssize_t read_source(void *context, void *data, size_t size)
{
    struct pack_reader *reader = context;
    size_t got = 0;
    error_keep_first(&reader->read_error,
                     reader->source.read(reader->source.context, data, size, &got));
    return reader->read_error ? -1 : (ssize_t)got;
}

static bool source_is_ready(void *context)
{
    const struct pack_reader *reader = context;
    return reader->source.is_ready && reader->source.is_ready(reader->source.context);
}

struct usp_error *pack_reader_open(const struct pack_source *source, struct pack_reader **reader)
{
    AUTO(pack_reader) *opened = calloc(1, sizeof(*opened));
    TRY_ALLOC(opened);
    opened->source = *source;
    struct unpacker_options options = {source->threads, read_source, source_is_ready, opened};
    TRY_ALLOC(opened->unpacker = unpacker_new(&options));
    *reader = TAKE(opened);
    return NULL;
}

void pack_reader_close(struct pack_reader *reader)
{
    if (!reader)
        return;
    unpacker_free(reader->unpacker);
    usp_error_free(reader->read_error);
    free(reader);
}

static struct usp_error *describe_status(const struct pack_reader *reader)
{
    const struct unpacked *block = &reader->block;
    const char *name = reader->source.name;
    switch (reader->status) {
    case PACK_OK:
        return NULL;
    case PACK_IO_FAILED:
        return error_copy(reader->read_error);
    case PACK_NOT_A_PACK:
        return error_new(USP_ERROR_FORMAT, "%s is not a pack; give what unspool pack wrote", name);
    case PACK_NEW_VERSION:
        return error_new(USP_ERROR_UNSUPPORTED,
                         "%s is in version %" PRIu32 " of the pack format, and this unspool reads "
                         "up to version %d; use a newer unspool",
                         name, block->version, PACK_VERSION);
    case PACK_CUT:
        return error_new(USP_ERROR_DAMAGED,
                         "%s is cut short: it is whole up to offset %" PRIu64
                         ", which holds the original up to offset %" PRIu64,
                         name, block->pack_offset, block->original_offset);
    case PACK_DAMAGED:
        return error_new(USP_ERROR_DAMAGED,
                         "%s is damaged at offset %" PRIu64 " (offset %" PRIu64 " of the original)",
                         name, block->pack_offset, block->original_offset);
    default:
        return error_memory();
    }
}

struct usp_error *pack_reader_next(struct pack_reader *reader, struct bytes *piece)
{
    if (!reader->status || pack_reader_can_go_on(reader))
        reader->status = unpacker_next(reader->unpacker, &reader->block);
    *piece = reader->block.bytes;
    return describe_status(reader);
}

bool pack_reader_can_go_on(const struct pack_reader *reader)
{
    return reader->status == PACK_DAMAGED;
}

uint64_t pack_reader_offset(const struct pack_reader *reader)
{
    return reader->block.original_offset;
}

struct usp_error *pack_reader_read(struct pack_reader *reader, void *data, size_t size, size_t *got)
{
    *got = 0;
    /* A stream cannot show a gap, so damage ends it. */
    TRY(describe_status(reader));
    if (!reader->unread.size)
        TRY(pack_reader_next(reader, &reader->unread));
    if (!reader->unread.size)
        return NULL;
    *got = MIN(size, reader->unread.size);
    memcpy(data, reader->unread.data, *got);
    reader->unread = (struct bytes){reader->unread.data + *got, reader->unread.size - *got};
    return NULL;
}
