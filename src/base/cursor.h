/*
 * The one bounds check for foreign bytes. A read past the end sets `failed` and gives zeros, as
 * does every read after it, so a parser checks once a record. `position` stays where it failed.
 */
#pragma once

#include <string.h>

#include "base/macros.h"

struct cursor {
    const uint8_t *data;
    size_t position, size;
    bool big_endian;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){.data = data ? data : "", .size = size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->size - cursor->position;
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->size = cursor->position;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (UNLIKELY(size > cursor_left(cursor))) {
        cursor_fail(cursor);
        return NULL;
    }
    cursor->position += size;
    return cursor->data + cursor->position - size;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t position)
{
    if (position > cursor->size || cursor->failed)
        cursor_fail(cursor);
    else
        cursor->position = position;
}

/* A cursor over the next `size` bytes, which `cursor` skips. */
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
    const uint8_t *data = cursor_take(cursor, size);
    struct cursor slice = cursor_over(data, data ? size : 0);
    slice.big_endian = cursor->big_endian;
    slice.failed = cursor->failed;
    return slice;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    const uint8_t *data = cursor_take(cursor, 1);
    return data ? *data : 0;
}

#define DEFINE_CURSOR_READ(bits)                                                                   \
    static inline uint##bits##_t cursor_u##bits(struct cursor *cursor)                             \
    {                                                                                              \
        uint##bits##_t value = 0;                                                                  \
        const uint8_t *data = cursor_take(cursor, sizeof(value));                                  \
        if (LIKELY(data))                                                                          \
            memcpy(&value, data, sizeof(value));                                                   \
        return cursor->big_endian ? __builtin_bswap##bits(value) : value;                          \
    }
DEFINE_CURSOR_READ(16)
DEFINE_CURSOR_READ(32)
DEFINE_CURSOR_READ(64)

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift < 57)
            value |= UINT64_MAX << (shift + 7);
        return cursor->failed ? 0 : value;
    }
    cursor_fail(cursor);
    return 0;
}

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    if (LIKELY(cursor_left(cursor) && cursor->data[cursor->position] < 0x80))
        return cursor->data[cursor->position++];
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb128(struct cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

static inline int64_t zigzag_decode(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}

static inline int64_t cursor_zigzag(struct cursor *cursor)
{
    return zigzag_decode(cursor_varint(cursor));
}

/* A NUL-terminated string; "" if the NUL is missing. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length = strnlen((const char *)cursor->data + cursor->position, cursor_left(cursor));
    const uint8_t *text = cursor_take(cursor, length + 1);
    return text ? (const char *)text : "";
}
