#include "spool/payload.h"

#include <zstd.h>
#include <zstd_errors.h>

/* A column of this size gets zstd blocks, and so entropy tables, of its own. */
#define OWN_BLOCK_SIZE 256
#define BLOCK_OVERHEAD 16
#define STACK_MIN_MATCH 7
#define STACK_HASH_BITS 12

struct usp_error *error_malformed(void)
{
    return error_new(USP_ERROR_DAMAGED, "a chunk of the recording is malformed");
}

static struct usp_error *compress_part(struct sealer *sealer, const struct buffer *part,
                                       ZSTD_EndDirective directive, ZSTD_outBuffer *out)
{
    ZSTD_inBuffer in = {part->data, part->size, 0};
    size_t result = ZSTD_compressStream2(sealer->context, out, &in, directive);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return error_memory();
    if (ZSTD_isError(result) || in.pos < in.size || (result && directive != ZSTD_e_continue))
        return error_new(USP_ERROR_SYSTEM, "cannot compress a chunk: %s",
                         ZSTD_getErrorName(result));
    return NULL;
}

/*
 * Coded stacks are small numbers that repeat by chance. A short match among them costs more bits
 * than its literals, so looking less hard is both quicker and smaller.
 */
static void tune_for_stacks(ZSTD_CCtx *context, int level)
{
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, STACK_MIN_MATCH);
    if (level > ZSTD_CLEVEL_DEFAULT)
        return;
    ZSTD_CCtx_setParameter(context, ZSTD_c_strategy, ZSTD_fast);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, STACK_HASH_BITS);
}

static struct usp_error *compress(struct sealer *sealer, const struct buffer *columns,
                                  unsigned column_count, size_t raw_size, bool is_mostly_stacks)
{
    if (!sealer->context)
        TRY_ALLOC(sealer->context = ZSTD_createCCtx());
    ZSTD_CCtx_reset(sealer->context, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(sealer->context, ZSTD_c_compressionLevel, sealer->level);
    if (is_mostly_stacks)
        tune_for_stacks(sealer->context, sealer->level);
    ZSTD_CCtx_setPledgedSrcSize(sealer->context, raw_size);
    size_t room = ZSTD_compressBound(raw_size) + (size_t)column_count * BLOCK_OVERHEAD;
    ZSTD_outBuffer out = {buffer_reserve(&sealer->output, room), room, 0};
    TRY_ALLOC(out.dst);
    TRY(compress_part(sealer, &sealer->sizes, ZSTD_e_continue, &out));
    for (unsigned i = 0; i < column_count; i++) {
        ZSTD_EndDirective directive = i + 1 == column_count               ? ZSTD_e_end
                                      : columns[i].size >= OWN_BLOCK_SIZE ? ZSTD_e_flush
                                                                          : ZSTD_e_continue;
        TRY(compress_part(sealer, &columns[i], directive, &out));
    }
    sealer->output.size = out.pos;
    return NULL;
}

struct usp_error *sealer_seal(struct sealer *sealer, struct chunk_header header,
                              const struct buffer *columns, unsigned column_count,
                              struct chunk **chunk)
{
    struct buffer *sizes = &sealer->sizes, *output = &sealer->output;
    sizes->size = output->size = 0;
    size_t raw_size = 0;
    buffer_put_varint(sizes, column_count);
    for (unsigned i = 0; i < column_count; i++) {
        TRY(buffer_check(&columns[i]));
        buffer_put_varint(sizes, columns[i].size);
        raw_size += columns[i].size;
    }
    TRY(buffer_check(sizes));
    raw_size += sizes->size;
    if (raw_size > CHUNK_MAX_PAYLOAD)
        return error_new(USP_ERROR_LIMIT, "%zu bytes of %s exceed a chunk's limit of %u MiB",
                         raw_size, chunk_kind_name(header.kind), CHUNK_MAX_PAYLOAD >> 20);
    bool is_mostly_stacks =
        chunk_has_samples(header.kind) && column_count == SAMPLE_COLUMN_COUNT &&
        columns[COLUMN_THREADS].size + columns[COLUMN_EXTRA].size < raw_size / 8;
    if (sealer->level)
        TRY(compress(sealer, columns, column_count, raw_size, is_mostly_stacks));
    bool is_compressed = sealer->level && output->size < raw_size;
    if (!is_compressed) {
        output->size = 0;
        buffer_put(output, sizes->data, sizes->size);
        for (unsigned i = 0; i < column_count; i++)
            buffer_put(output, columns[i].data, columns[i].size);
        TRY(buffer_check(output));
    }
    header.raw_size = raw_size;
    header.stored_size = output->size;
    TRY_ALLOC(*chunk = chunk_seal(&header, is_compressed, output->data));
    return NULL;
}

void sealer_free(struct sealer *sealer)
{
    ZSTD_freeCCtx(sealer->context);
    buffer_free(&sealer->sizes);
    buffer_free(&sealer->output);
}

static struct usp_error *decompress(struct opener *opener, struct cursor *payload, size_t raw_size)
{
    if (!opener->context)
        TRY_ALLOC(opener->context = ZSTD_createDCtx());
    uint8_t *raw = buffer_reserve(&opener->raw, raw_size);
    TRY_ALLOC(raw);
    if (ZSTD_decompressDCtx(opener->context, raw, raw_size, payload->data, payload->size) !=
        raw_size)
        return error_malformed();
    *payload = cursor_over(raw, raw_size);
    return NULL;
}

struct usp_error *opener_open(struct opener *opener, const struct chunk *chunk,
                              struct cursor *columns, unsigned column_count)
{
    struct cursor payload =
        cursor_over(chunk->bytes + CHUNK_HEADER_SIZE, chunk->header.stored_size);
    if (chunk_is_compressed(chunk))
        TRY(decompress(opener, &payload, chunk->header.raw_size));
    uint64_t stored_count = cursor_varint(&payload);
    struct cursor sizes = payload;
    for (uint64_t i = 0; i < stored_count && !payload.failed; i++)
        cursor_varint(&payload);
    for (unsigned i = 0; i < column_count; i++)
        columns[i] = cursor_slice(&payload, i < stored_count ? cursor_varint(&sizes) : 0);
    return payload.failed ? error_malformed() : NULL;
}

void opener_free(struct opener *opener)
{
    ZSTD_freeDCtx(opener->context);
    buffer_free(&opener->raw);
}
