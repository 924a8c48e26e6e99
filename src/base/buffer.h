/*
 * Growable bytes; a zeroed buffer is empty. A failed allocation sets `failed` and drops that
 * write, so a run of writes needs one check at its end. Integers are little-endian.
 */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/error.h"

#define VARINT_MAX_SIZE 10

struct buffer {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
/* The contents as a C string, valid until the next write; "" after a failure. */
const char *buffer_text(struct buffer *buffer);
/* Removes the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);

/* Room for `extra` bytes at the end, or NULL. The caller adds to `size` what it wrote. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (UNLIKELY(extra >= buffer->capacity - buffer->size) && !buffer_grow(buffer, extra))
        return NULL;
    return buffer->data + buffer->size;
}

static inline void buffer_put(struct buffer *buffer, const void *data, size_t size)
{
    uint8_t *end = buffer_reserve(buffer, size);
    if (LIKELY(end && size)) {
        memcpy(end, data, size);
        buffer->size += size;
    }
}

static inline void buffer_put_text(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text));
}

static inline void buffer_put_u8(struct buffer *buffer, uint8_t value)
{
    buffer_put(buffer, &value, sizeof(value));
}

static inline void buffer_put_u32(struct buffer *buffer, uint32_t value)
{
    buffer_put(buffer, &value, sizeof(value));
}

static inline void buffer_put_u64(struct buffer *buffer, uint64_t value)
{
    buffer_put(buffer, &value, sizeof(value));
}

/* Unsigned LEB128. */
static inline void buffer_put_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *end = buffer_reserve(buffer, VARINT_MAX_SIZE);
    if (UNLIKELY(!end))
        return;
    for (; value >= 0x80; value >>= 7)
        *end++ = (uint8_t)value | 0x80;
    *end++ = (uint8_t)value;
    buffer->size = end - buffer->data;
}

/* 0, -1, 1, -2 become 0, 1, 2, 3. */
static inline uint64_t zigzag_encode(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline void buffer_put_zigzag(struct buffer *buffer, int64_t value)
{
    buffer_put_varint(buffer, zigzag_encode(value));
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

MUST_USE static inline struct usp_error *buffer_check(const struct buffer *buffer)
{
    return buffer->failed ? error_memory() : NULL;
}
