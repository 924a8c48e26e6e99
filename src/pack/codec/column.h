/* Growable bytes, as base/buffer.h has them, which the codec cannot link to. */
#pragma once

#include <string.h>

#include "base/macros.h"

/* A failed allocation sets `failed` and drops that write. A zeroed column is empty. */
struct column {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
};

bool column_grow(struct column *column, size_t extra);
void column_free(struct column *column);

/* Room for `extra` bytes at the end, or NULL. The caller adds to `size` what it wrote. */
static inline uint8_t *column_reserve(struct column *column, size_t extra)
{
    if (UNLIKELY(extra >= column->capacity - column->size) && !column_grow(column, extra))
        return NULL;
    return column->data + column->size;
}

static inline void column_put(struct column *column, const void *data, size_t size)
{
    uint8_t *end = column_reserve(column, size);
    if (LIKELY(end && size)) {
        memcpy(end, data, size);
        column->size += size;
    }
}

static inline void column_put_byte(struct column *column, uint8_t byte)
{
    column_put(column, &byte, 1);
}

static inline void column_put_varint(struct column *column, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        column_put_byte(column, value | 0x80);
    column_put_byte(column, value);
}

static inline struct bytes column_bytes(const struct column *column)
{
    return (struct bytes){column->data, column->size};
}
