/* Numbers the distinct frames of a segment, from 1. A zeroed index is empty. */
#pragma once

#include "base/map.h"
#include "model/sample.h"

/* Holds the whole frame: the encoder works in bursts, so each line that it touches is a miss. */
struct location_slot {
    uint64_t offset;
    uint32_t binary;
    uint32_t is_return : 1;
    uint32_t location : 31; /* 0 in a free slot */
};

struct location_index {
    struct location_slot *slots;
    uint32_t count, capacity;
};

/* Makes room for so many more frames; false without memory. */
MUST_USE bool location_index_grow(struct location_index *index, uint32_t more);
void location_index_free(struct location_index *index);

MUST_USE static inline bool location_index_reserve(struct location_index *index, uint32_t more)
{
    return LIKELY(index->count + more < index->capacity / 2) || location_index_grow(index, more);
}

static inline uint32_t location_home(const struct location_index *index, const struct frame *frame)
{
    return hash_u64(frame->offset ^ (uint64_t)frame->binary << 40) & (index->capacity - 1);
}

static inline void location_index_prefetch(const struct location_index *index,
                                           const struct frame *frame)
{
    __builtin_prefetch(&index->slots[location_home(index, frame)]);
}

/* The frame's slot, or the free one where it belongs. */
static inline struct location_slot *location_slot_for(const struct location_index *index,
                                                      const struct frame *frame)
{
    for (uint32_t i = location_home(index, frame);; i = (i + 1) & (index->capacity - 1)) {
        struct location_slot *slot = &index->slots[i];
        if ((slot->offset == frame->offset && slot->binary == frame->binary &&
             slot->is_return == frame->is_return) ||
            !slot->location)
            return slot;
    }
}

/* A new frame, for which room must have been reserved, gets the next number. */
static inline uint32_t location_index_add(struct location_index *index, const struct frame *frame)
{
    struct location_slot *slot = location_slot_for(index, frame);
    if (UNLIKELY(!slot->location))
        *slot =
            (struct location_slot){frame->offset, frame->binary, frame->is_return, ++index->count};
    return slot->location;
}
