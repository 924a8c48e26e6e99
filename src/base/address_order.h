/* Sorting and searching arrays of structs whose first member is a uint64_t address. */
#pragma once

#include <string.h>

#include "base/vector.h"

/* Stable, and linear in the count. False when memory runs out. */
#define sort_by_address(vector)                                                                    \
    sort_items_by_address((vector)->items, (vector)->count, sizeof(*(vector)->items))
/* How many items have an address of at most `address`. */
#define count_up_to(vector, address)                                                               \
    count_items_up_to((vector)->items, (vector)->count, sizeof(*(vector)->items), (address))

MUST_USE bool sort_items_by_address(void *items, size_t count, size_t item_size);

static inline uint64_t address_of_item(const void *items, size_t index, size_t item_size)
{
    uint64_t address;
    memcpy(&address, (const char *)items + index * item_size, sizeof(address));
    return address;
}

static inline size_t count_items_up_to(const void *items, size_t count, size_t item_size,
                                       uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (address_of_item(items, middle, item_size) <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
