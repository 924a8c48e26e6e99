#define ZLIB_CONST
#include "import/decoders.h"

#include <inttypes.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "pack/reader.h"

#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define UTF16_LITTLE_MARK "\xff\xfe"
#define UTF16_BIG_MARK "\xfe\xff"
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct decoder {
    struct byte_stream output, *input;
    const char *name;
    z_stream gzip;
    ZSTD_DStream *zstd;
    struct pack_reader *pack;
    bool is_inside_frame; /* of gzip or zstd, so the input must not end here */
    bool may_hold_output;
    bool big_endian;
};

static bool has_magic(struct bytes head, const char *magic)
{
    return head.size >= strlen(magic) && !memcmp(head.data, magic, strlen(magic));
}

static struct usp_error *end_of_input(struct decoder *decoder, const char *format)
{
    if (decoder->input->error || !decoder->is_inside_frame)
        return TAKE(decoder->input->error);
    return error_new(USP_ERROR_DAMAGED, "%s: the %s data is cut at offset %" PRIu64, decoder->name,
                     format, decoder->input->offset);
}

static struct usp_error *undecodable(const struct decoder *decoder, const char *format)
{
    return error_new(USP_ERROR_DAMAGED, "%s: the %s data is damaged before offset %" PRIu64,
                     decoder->name, format, decoder->input->offset);
}

static struct usp_error *read_gzip(void *context, void *data, size_t size, size_t *got)
{
    struct decoder *decoder = context;
    z_stream *gzip = &decoder->gzip;
    for (*got = 0; !*got;) {
        struct bytes in = byte_stream_peek(decoder->input, !decoder->may_hold_output);
        if (!in.size && !decoder->may_hold_output)
            return end_of_input(decoder, "gzip");
        if (!decoder->is_inside_frame && !in.data[0]) {
            byte_stream_advance(decoder->input, 1); /* padding after a member */
            continue;
        }
        gzip->next_in = in.data;
        gzip->avail_in = in.size;
        gzip->next_out = data;
        gzip->avail_out = size;
        int status = inflate(gzip, Z_SYNC_FLUSH);
        byte_stream_advance(decoder->input, in.size - gzip->avail_in);
        *got = size - gzip->avail_out;
        decoder->is_inside_frame = status != Z_STREAM_END;
        decoder->may_hold_output = decoder->is_inside_frame && !gzip->avail_out;
        TRY_ALLOC(status != Z_MEM_ERROR);
        if (status == Z_STREAM_END)
            inflateReset(gzip);
        else if (status != Z_OK && status != Z_BUF_ERROR)
            return undecodable(decoder, "gzip");
    }
    return NULL;
}

static struct usp_error *read_zstd(void *context, void *data, size_t size, size_t *got)
{
    struct decoder *decoder = context;
    for (*got = 0; !*got;) {
        struct bytes bytes = byte_stream_peek(decoder->input, !decoder->may_hold_output);
        if (!bytes.size && !decoder->may_hold_output)
            return end_of_input(decoder, "zstd");
        ZSTD_inBuffer in = {bytes.data, bytes.size, 0};
        ZSTD_outBuffer out = {data, size, 0};
        size_t status = ZSTD_decompressStream(decoder->zstd, &out, &in);
        byte_stream_advance(decoder->input, in.pos);
        *got = out.pos;
        if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
            return error_new(
                USP_ERROR_LIMIT,
                "%s needs a zstd window of over 128 MiB; pipe it through `zstd -dc --long=31`",
                decoder->name);
        TRY_ALLOC(ZSTD_getErrorCode(status) != ZSTD_error_memory_allocation);
        if (ZSTD_isError(status))
            return undecodable(decoder, "zstd");
        decoder->is_inside_frame = status != 0;
        decoder->may_hold_output = decoder->is_inside_frame && out.pos == size;
    }
    return NULL;
}

static struct usp_error *feed_pack(void *context, void *data, size_t size, size_t *got)
{
    struct byte_stream *input = context;
    struct bytes in = byte_stream_peek(input, 1);
    *got = MIN(size, in.size);
    memcpy(data, in.data, *got);
    byte_stream_advance(input, *got);
    return in.size ? NULL : TAKE(input->error);
}

static bool is_always_ready(void *context)
{
    (void)context;
    return true;
}

static struct usp_error *read_pack(void *context, void *data, size_t size, size_t *got)
{
    const struct decoder *decoder = context;
    return pack_reader_read(decoder->pack, data, size, got);
}

static size_t put_utf8(uint8_t *out, uint32_t code_point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned tails = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (unsigned i = tails; i; i--, code_point >>= 6)
        out[i] = 0x80 | (code_point & 0x3f);
    out[0] = leads[tails] | code_point;
    return tails + 1;
}

static uint32_t utf16_unit(const struct decoder *decoder, const uint8_t *unit)
{
    return unit[decoder->big_endian] | unit[!decoder->big_endian] << 8;
}

static struct usp_error *read_utf16(void *context, void *data, size_t size, size_t *got)
{
    struct decoder *decoder = context;
    for (*got = 0; size - *got >= 4;) {
        struct bytes in = byte_stream_peek(decoder->input, *got ? 0 : 2);
        if (in.size < 2)
            return *got ? NULL : TAKE(decoder->input->error);
        uint32_t code_point = utf16_unit(decoder, in.data);
        byte_stream_advance(decoder->input, 2);
        if (code_point >> 10 == 0x36 && (in = byte_stream_peek(decoder->input, 2)).size >= 2 &&
            utf16_unit(decoder, in.data) >> 10 == 0x37) {
            code_point =
                0x10000 + ((code_point & 0x3ff) << 10 | (utf16_unit(decoder, in.data) & 0x3ff));
            byte_stream_advance(decoder->input, 2);
        }
        *got += put_utf8((uint8_t *)data + *got, code_point);
    }
    return NULL;
}

static struct usp_error *refuse_other_compression(struct bytes head, const char *name)
{
    static const struct {
        const char *magic, *tool;
    } others[] = {{"\3757zXZ", "xz"}, {"BZh91AY&", "bzip2"}, {"\x04\x22\x4d\x18", "lz4"}};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (has_magic(head, others[i].magic))
            return error_new(USP_ERROR_FORMAT, "%s is compressed with %s; pipe it through `%s -dc`",
                             name, others[i].tool, others[i].tool);
    return NULL;
}

struct usp_error *decoder_open(struct byte_stream *wrapped, bool is_complete, const char *name,
                               struct decoder **decoder)
{
    struct bytes head = byte_stream_peek(wrapped, DECODER_HEAD_SIZE);
    AUTO(decoder) *made = malloc(sizeof(*made));
    TRY_ALLOC(made);
    *made = (struct decoder){.output.context = made, .input = wrapped, .name = name};
    *decoder = NULL;
    if (has_magic(head, GZIP_MAGIC)) {
        TRY_ALLOC(inflateInit2(&made->gzip, GZIP_WINDOW_BITS) == Z_OK);
        made->output.read = read_gzip;
    } else if (has_magic(head, ZSTD_MAGIC)) {
        TRY_ALLOC(made->zstd = ZSTD_createDStream());
        made->output.read = read_zstd;
    } else if (is_pack(head)) {
        struct pack_source source = {feed_pack, is_complete ? is_always_ready : NULL, wrapped,
                                     name};
        TRY(pack_reader_open(&source, &made->pack));
        made->output.read = read_pack;
    } else if (has_magic(head, UTF16_LITTLE_MARK) || has_magic(head, UTF16_BIG_MARK)) {
        made->big_endian = has_magic(head, UTF16_BIG_MARK);
        made->output.read = read_utf16;
    } else {
        return refuse_other_compression(head, name);
    }
    *decoder = TAKE(made);
    return NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->output.read == read_gzip)
        inflateEnd(&decoder->gzip);
    ZSTD_freeDStream(decoder->zstd);
    if (decoder->pack)
        pack_reader_close(decoder->pack);
    byte_stream_free(&decoder->output);
    free(decoder);
}

struct byte_stream *decoder_output(struct decoder *decoder)
{
    return &decoder->output;
}
