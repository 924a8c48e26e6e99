/* Turns a block's items into columns. */
#pragma once

#include "pack/codec/model.h"

struct splitter;

struct splitter *splitter_new(void);
void splitter_free(struct splitter *splitter);

/* The columns in their order in the block, valid until the next call; NULL without memory. */
const struct column *split_block(struct splitter *splitter, const uint8_t *block,
                                 const struct plan *plan, size_t *count);
