/* One block, to and from its payload. Each thread has an encoder or a decoder of its own. */
#pragma once

#include <zstd.h>

#include "pack/codec/frame.h"
#include "pack/codec/shape.h"

/* Both start zeroed, and allocate when first used. */
struct block_encoder {
    struct splitter *splitter;
    ZSTD_CCtx *zstd;
};

struct block_decoder {
    struct joiner *joiner;
    ZSTD_DCtx *zstd;
    struct column columns;
};

struct block_source {
    struct bytes original;
    uint64_t offset;
    const struct plan *plan;
    unsigned level; /* 0 leaves the choice to the encoder */
    bool is_all_there_is;
};

void block_encoder_free(struct block_encoder *encoder);
void block_decoder_free(struct block_decoder *decoder);

/* Fills `packed` with the block's header and payload. False without memory. */
MUST_USE bool block_encode(struct block_encoder *encoder, const struct block_source *source,
                           struct column *packed);

/* Fills `original`, and checks both checksums. */
MUST_USE enum pack_status block_decode(struct block_decoder *decoder,
                                       const struct block_header *header, const uint8_t *payload,
                                       struct column *original);
