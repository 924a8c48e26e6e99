/* Where output goes: append to `buffer`, and drain it now and then. */
#pragma once

#include "base/buffer.h"

#define OUTLET_BLOCK_SIZE 65536

struct outlet {
    struct usp_error *(*write)(void *context, const void *data, size_t size);
    void *context;
    struct buffer buffer;
    /* Replaces the first bytes that were written. NULL where that cannot be done, as in a pipe. */
    struct usp_error *(*rewrite_start)(void *context, const void *data, size_t size);
};

MUST_USE static inline struct usp_error *outlet_flush(struct outlet *outlet)
{
    TRY(buffer_check(&outlet->buffer));
    size_t size = outlet->buffer.size;
    outlet->buffer.size = 0;
    return size ? outlet->write(outlet->context, outlet->buffer.data, size) : NULL;
}

/* Flushes once a block has come together. */
MUST_USE static inline struct usp_error *outlet_drain(struct outlet *outlet)
{
    return outlet->buffer.size >= OUTLET_BLOCK_SIZE ? outlet_flush(outlet)
                                                    : buffer_check(&outlet->buffer);
}

static inline void outlet_free(struct outlet *outlet)
{
    buffer_free(&outlet->buffer);
}
