#include "base/address_order.h"

#define DIGIT_BITS 8
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

static void sort_by_digit(const char *from, char *to, size_t count, size_t size, unsigned shift)
{
    size_t places[DIGIT_MASK + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[address_of_item(from, i, size) >> shift & DIGIT_MASK]++;
    for (size_t digit = 0, total = 0; digit <= DIGIT_MASK; digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
    for (size_t i = 0; i < count; i++)
        memcpy(to + size * places[address_of_item(from, i, size) >> shift & DIGIT_MASK]++,
               from + size * i, size);
}

bool sort_items_by_address(void *items, size_t count, size_t item_size)
{
    uint64_t varying_bits = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        uint64_t previous = address_of_item(items, i - 1, item_size);
        varying_bits |= previous ^ address_of_item(items, i, item_size);
        is_sorted &= previous <= address_of_item(items, i, item_size);
    }
    if (is_sorted)
        return true;
    AUTO_FREE char *spare = malloc(count * item_size);
    if (!spare)
        return false;
    char *sorted = items;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if (!(varying_bits >> shift & DIGIT_MASK))
            continue;
        char *other = sorted == spare ? items : spare;
        sort_by_digit(sorted, other, count, item_size, shift);
        sorted = other;
    }
    if (sorted == spare)
        memcpy(items, spare, count * item_size);
    return true;
}
