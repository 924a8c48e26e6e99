#include "spool/location_index.h"

#include <stdlib.h>

#define FIRST_CAPACITY 256

bool location_index_grow(struct location_index *index, uint32_t more)
{
    struct location_index larger = {.count = index->count, .capacity = FIRST_CAPACITY};
    while (index->count + more >= larger.capacity / 2)
        larger.capacity *= 2;
    if (!(larger.slots = calloc(larger.capacity, sizeof(*larger.slots))))
        return false;
    for (uint32_t i = 0; i < index->capacity; i++) {
        struct location_slot slot = index->slots[i];
        struct frame frame = {slot.offset, slot.binary, slot.is_return};
        if (slot.location)
            *location_slot_for(&larger, &frame) = slot;
    }
    free(index->slots);
    *index = larger;
    return true;
}

void location_index_free(struct location_index *index)
{
    free(index->slots);
    *index = (struct location_index){0};
}
