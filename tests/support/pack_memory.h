/* Packs and unpacks between buffers. It needs only the codec, so that it can be built alone. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "pack/codec/codec.h"
#include "pack/codec/column.h"

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition);               \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define AUTO_COLUMN __attribute__((cleanup(column_free))) struct column

static inline bool append_to_column(void *column, const void *data, size_t size)
{
    column_put(column, data, size);
    return !((struct column *)column)->failed;
}

static inline ssize_t read_from_cursor(void *cursor, void *data, size_t size)
{
    size = MIN(size, cursor_left(cursor));
    const uint8_t *from = cursor_take(cursor, size);
    EXPECT(from);
    memcpy(data, from, size);
    return (ssize_t)size;
}

/* Feeds the packer `step` bytes at a time. */
static inline struct column pack_in_memory(struct bytes input, struct packer_options options,
                                           size_t step, bool flushes)
{
    struct column packed = {0};
    options.write = append_to_column;
    options.context = &packed;
    struct packer *packer = packer_new(&options);
    EXPECT(packer);
    for (size_t at = 0; at < input.size; at += step) {
        EXPECT(packer_write(packer, input.data + at, MIN(step, input.size - at)) == PACK_OK);
        EXPECT(!flushes || packer_flush(packer) == PACK_OK);
    }
    struct pack_summary summary;
    EXPECT(packer_finish(packer, true, &summary) == PACK_OK);
    EXPECT(summary.original_size == input.size && summary.packed_size == packed.size);
    packer_free(packer);
    return packed;
}

/* Appends the blocks before the first fault, or all the sound ones, and returns that fault. */
static inline enum pack_status unpack_in_memory(struct bytes pack, bool keeps_going,
                                                struct column *original)
{
    struct cursor source = cursor_over(pack.data, pack.size);
    struct unpacker *unpacker =
        unpacker_new(&(struct unpacker_options){2, read_from_cursor, NULL, &source});
    EXPECT(unpacker);
    enum pack_status first_fault = PACK_OK, status;
    struct unpacked block;
    do {
        status = unpacker_next(unpacker, &block);
        first_fault = first_fault ? first_fault : status;
        column_put(original, block.bytes.data, block.bytes.size);
    } while (block.bytes.size || (keeps_going && status == PACK_DAMAGED));
    unpacker_free(unpacker);
    return first_fault;
}

static inline bool is_prefix(struct bytes part, struct bytes whole)
{
    if (!part.data || !whole.data)
        return !part.size;
    return part.size <= whole.size && !memcmp(part.data, whole.data, part.size);
}

static inline void expect_round_trip(struct bytes input, struct packer_options options, size_t step,
                                     bool flushes)
{
    AUTO_COLUMN packed = pack_in_memory(input, options, step, flushes);
    AUTO_COLUMN output = {0};
    EXPECT(unpack_in_memory(column_bytes(&packed), false, &output) == PACK_OK);
    EXPECT(output.size == input.size && is_prefix(column_bytes(&output), input));
}
