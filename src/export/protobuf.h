/* Writes the fields of a protocol buffer. */
#pragma once

#include "base/buffer.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

/* Leaves out 0, which is the default. */
static inline void protobuf_put_number(struct buffer *out, unsigned field, uint64_t value)
{
    if (!value)
        return;
    buffer_put_varint(out, field << 3 | WIRE_VARINT);
    buffer_put_varint(out, value);
}

/* Moves `body` to `out`: a string, a nested message or packed numbers. */
static inline void protobuf_move(struct buffer *out, unsigned field, struct buffer *body)
{
    buffer_put_varint(out, field << 3 | WIRE_BYTES);
    buffer_put_varint(out, body->size);
    buffer_put(out, body->data, body->size);
    out->failed |= body->failed;
    body->size = 0;
}
