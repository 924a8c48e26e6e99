/* Turns columns back into a block. */
#pragma once

#include "base/macros.h"

struct joiner;

struct joiner *joiner_new(void);
void joiner_free(struct joiner *joiner);

/* False unless the columns, which may be any bytes, make exactly `size` bytes. */
MUST_USE bool join_block(struct joiner *joiner, struct bytes columns, uint8_t *block, size_t size);
