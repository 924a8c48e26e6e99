#include "binary/section_stream.h"

#include <limits.h>
#include <zlib.h>
#include <zstd.h>

#include "base/text.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* About the best that deflate can do. Only a bomb gets more out of zstd. */
#define MAX_RATIO 1100

struct section_stream {
    const struct elf_file *file;
    const char *name;
    uint64_t next, end; /* of the bytes in the file that are yet to be fetched */
    ZSTD_DStream *zstd; /* NULL for zlib */
    z_stream zlib;
    size_t used, held;
    uint8_t input[64 << 10];
};

bool section_is_compressed(const struct elf_file *file, const Elf64_Shdr *section)
{
    return (section->sh_flags & SHF_COMPRESSED) ||
           starts_with(elf_file_section_name(file, section), ".zdebug_");
}

static struct usp_error *malformed(const struct section_stream *stream)
{
    return error_new(USP_ERROR_FORMAT, "cannot decompress %s of %s", stream->name,
                     elf_file_name(stream->file));
}

static struct usp_error *fetch(struct section_stream *stream)
{
    size_t size = MIN(sizeof(stream->input), stream->end - stream->next);
    TRY(elf_file_read_into(stream->file, stream->next, size, stream->input));
    stream->next += size;
    stream->used = 0;
    stream->held = size;
    return NULL;
}

/* Gives the ELFCOMPRESS_* method, or 0. */
static uint32_t read_header(struct section_stream *stream, const Elf64_Shdr *section,
                            uint64_t *size)
{
    struct cursor in = elf_file_cursor(stream->file, (struct bytes){stream->input, stream->held});
    uint32_t method;
    if (section->sh_flags & SHF_COMPRESSED) {
        method = cursor_u32(&in);
        cursor_take(&in, elf_file_is_64_bit(stream->file) ? 4 : 0);
        *size = elf_file_word(stream->file, &in);
        elf_file_word(stream->file, &in); /* the alignment */
    } else {
        const uint8_t *magic = cursor_take(&in, 4);
        method = magic && !memcmp(magic, "ZLIB", 4) ? ELFCOMPRESS_ZLIB : 0;
        in.big_endian = true;
        *size = cursor_u64(&in);
    }
    stream->used = in.position;
    return in.failed ? 0 : method;
}

struct usp_error *section_stream_open(const struct elf_file *file, const Elf64_Shdr *section,
                                      struct section_stream **stream, uint64_t *size)
{
    AUTO(section_stream) *opened = calloc(1, sizeof(*opened));
    TRY_ALLOC(opened);
    opened->file = file;
    opened->name = elf_file_section_name(file, section);
    opened->next = section->sh_offset;
    opened->end = section->sh_offset + section->sh_size;
    if (opened->end < opened->next || opened->end > elf_file_size(file))
        return malformed(opened);
    TRY(fetch(opened));
    uint32_t method = read_header(opened, section, size);
    if (*size > MAX_SECTION_SIZE || *size / MAX_RATIO > section->sh_size)
        return malformed(opened);
    if (method == ELFCOMPRESS_ZSTD) {
        opened->zstd = ZSTD_createDStream();
        TRY_ALLOC(opened->zstd);
    } else if (method == ELFCOMPRESS_ZLIB) {
        TRY_ALLOC(inflateInit(&opened->zlib) == Z_OK);
        /* The checksum comes at the end, which is seldom reached. */
        inflateValidate(&opened->zlib, 0);
    } else {
        return malformed(opened);
    }
    *stream = TAKE(opened);
    return NULL;
}

void section_stream_free(struct section_stream *stream)
{
    if (!stream)
        return;
    ZSTD_freeDStream(stream->zstd);
    inflateEnd(&stream->zlib);
    free(stream);
}

/* False if the data is malformed. */
static bool inflate_some(struct section_stream *stream, ZSTD_outBuffer *out)
{
    if (stream->zstd) {
        ZSTD_inBuffer in = {stream->input, stream->held, stream->used};
        size_t result = ZSTD_decompressStream(stream->zstd, out, &in);
        stream->used = in.pos;
        return !ZSTD_isError(result);
    }
    z_stream *zlib = &stream->zlib;
    zlib->next_in = stream->input + stream->used;
    zlib->avail_in = stream->held - stream->used;
    zlib->next_out = (uint8_t *)out->dst + out->pos;
    zlib->avail_out = MIN(out->size - out->pos, INT_MAX);
    int result = inflate(zlib, Z_NO_FLUSH);
    stream->used = zlib->next_in - stream->input;
    out->pos = zlib->next_out - (uint8_t *)out->dst;
    return result == Z_OK || result == Z_STREAM_END;
}

struct usp_error *section_stream_read(struct section_stream *stream, void *data, size_t size)
{
    ZSTD_outBuffer out = {data, size, 0};
    while (out.pos < size) {
        if (stream->used == stream->held)
            TRY(fetch(stream));
        size_t consumed = stream->used, produced = out.pos;
        if (!inflate_some(stream, &out) || (stream->used == consumed && out.pos == produced))
            return malformed(stream);
    }
    return NULL;
}
