#include "pack/codec/block.h"

#include <zstd_errors.h>

#include "pack/codec/join.h"
#include "pack/codec/layout.h"
#include "pack/codec/split.h"

#define USUAL_LEVEL 6
/* A small input is packed in about a second even at a slow level. */
#define SMALL_INPUT_LEVEL 17
#define SMALL_INPUT_COLUMNS (2U << 20)
/* Below this level, a search for repeats in predicted memory costs time and gains nothing. */
#define LEVEL_THAT_HELPS_MEMORY 13
/* A column this long pays for entropy tables of its own. */
#define LONG_COLUMN 256

void block_encoder_free(struct block_encoder *encoder)
{
    splitter_free(encoder->splitter);
    ZSTD_freeCCtx(encoder->zstd);
}

void block_decoder_free(struct block_decoder *decoder)
{
    joiner_free(decoder->joiner);
    ZSTD_freeDCtx(decoder->zstd);
    column_free(&decoder->columns);
}

static bool compress(ZSTD_CCtx *zstd, struct bytes bytes, ZSTD_EndDirective directive,
                     struct column *packed)
{
    ZSTD_inBuffer input = {bytes.data, bytes.size, 0};
    for (;;) {
        if (!column_reserve(packed, ZSTD_CStreamOutSize()))
            return false;
        ZSTD_outBuffer output = {packed->data, packed->capacity, packed->size};
        size_t pending = ZSTD_compressStream2(zstd, &output, &input, directive);
        packed->size = output.pos;
        if (ZSTD_isError(pending))
            return false;
        if (input.pos == input.size && (!pending || directive == ZSTD_e_continue))
            return true;
    }
}

static size_t total_size(const struct column *columns, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += columns[i].size;
    return size;
}

/* One zstd frame. */
static bool compress_columns(ZSTD_CCtx *zstd, const struct column *columns, size_t count,
                             unsigned level, struct column *packed)
{
    size_t size = total_size(columns, count);
    if (!size)
        return true;
    ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, (int)level);
    ZSTD_CCtx_setPledgedSrcSize(zstd, size);
    for (size_t i = 0; i < count; i++) {
        bool is_long = columns[i].size >= LONG_COLUMN;
        if ((is_long && !compress(zstd, (struct bytes){0}, ZSTD_e_flush, packed)) ||
            !compress(zstd, column_bytes(&columns[i]), is_long ? ZSTD_e_flush : ZSTD_e_continue,
                      packed))
            return false;
    }
    return compress(zstd, (struct bytes){0}, ZSTD_e_end, packed);
}

static unsigned level_of_column(size_t column, unsigned level)
{
    bool is_memory =
        column >= BLOCK_LANES && lane_holds_memory((column - BLOCK_LANES) / LANE_COLUMNS);
    return is_memory && level < LEVEL_THAT_HELPS_MEMORY ? 1 : level;
}

/* A frame for each stretch of columns that share a level. */
static bool compress_by_level(ZSTD_CCtx *zstd, const struct column *columns, size_t count,
                              unsigned level, struct column *packed)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        unsigned chosen = level_of_column(first, level);
        while (end < count && (!columns[end].size || level_of_column(end, level) == chosen))
            end++;
        if (!compress_columns(zstd, columns + first, end - first, chosen, packed))
            return false;
    }
    return true;
}

static unsigned choose_level(const struct block_source *source, size_t size)
{
    if (source->level)
        return source->level;
    return source->is_all_there_is && size <= SMALL_INPUT_COLUMNS ? SMALL_INPUT_LEVEL : USUAL_LEVEL;
}

bool block_encode(struct block_encoder *encoder, const struct block_source *source,
                  struct column *packed)
{
    struct bytes original = source->original;
    if (!encoder->zstd)
        encoder->zstd = ZSTD_createCCtx();
    if (!encoder->splitter)
        encoder->splitter = splitter_new();
    if (!encoder->zstd || !encoder->splitter)
        return false;
    size_t count;
    const struct column *columns =
        split_block(encoder->splitter, original.data, source->plan, &count);
    packed->size = 0;
    if (!columns || !column_reserve(packed, BLOCK_HEADER_SIZE))
        return false;
    packed->size = BLOCK_HEADER_SIZE;

    struct block_header header = {source->offset, original.size};
    const struct column plain = {(uint8_t *)original.data, original.size};
    size_t size = total_size(columns, count);
    if (size < original.size) {
        header.columns_size = size;
    } else {
        columns = &plain;
        count = 1;
    }
    if (!compress_by_level(encoder->zstd, columns, count, choose_level(source, size), packed))
        return false;
    header.payload_size = packed->size - BLOCK_HEADER_SIZE;
    header.payload_checksum = pack_checksum(packed->data + BLOCK_HEADER_SIZE, header.payload_size);
    header.original_checksum = pack_checksum(original.data, original.size);
    block_header_store(packed->data, &header);
    return true;
}

static enum pack_status inflate(struct block_decoder *decoder, struct bytes payload,
                                struct column *inflated, size_t size)
{
    if (!decoder->zstd)
        decoder->zstd = ZSTD_createDCtx();
    inflated->size = 0;
    if (!decoder->zstd || !column_reserve(inflated, size))
        return PACK_NO_MEMORY;
    size_t result =
        ZSTD_decompressDCtx(decoder->zstd, inflated->data, size, payload.data, payload.size);
    if (result != size)
        return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? PACK_NO_MEMORY
                                                                         : PACK_DAMAGED;
    inflated->size = size;
    return PACK_OK;
}

static enum pack_status inflate_and_join(struct block_decoder *decoder,
                                         const struct block_header *header, struct bytes payload,
                                         struct column *original)
{
    enum pack_status status = inflate(decoder, payload, &decoder->columns, header->columns_size);
    if (status)
        return status;
    if (!decoder->joiner)
        decoder->joiner = joiner_new();
    original->size = 0;
    if (!decoder->joiner || !column_reserve(original, header->original_size))
        return PACK_NO_MEMORY;
    original->size = header->original_size;
    bool joined = join_block(decoder->joiner, column_bytes(&decoder->columns), original->data,
                             original->size);
    return joined ? PACK_OK : PACK_DAMAGED;
}

enum pack_status block_decode(struct block_decoder *decoder, const struct block_header *header,
                              const uint8_t *payload, struct column *original)
{
    struct bytes bytes = {payload, header->payload_size};
    if (pack_checksum(bytes.data, bytes.size) != header->payload_checksum)
        return PACK_DAMAGED;
    enum pack_status status = header->columns_size
                                  ? inflate_and_join(decoder, header, bytes, original)
                                  : inflate(decoder, bytes, original, header->original_size);
    if (!status && pack_checksum(original->data, original->size) != header->original_checksum)
        return PACK_DAMAGED;
    return status;
}
