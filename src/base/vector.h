/* Growable arrays. A zeroed one is empty: `VECTOR(int) numbers = {0};` */
#pragma once

#include "base/cleanup.h"
#include "base/macros.h"

// NOLINTBEGIN(bugprone-macro-parentheses): a type or a declared name cannot be parenthesised
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

#define vector_each(item, vector)                                                                  \
    for (__auto_type item = (vector)->items; item && item < (vector)->items + (vector)->count;     \
         item++)

/* Binary search: how many leading items satisfy `condition`, an expression of the pointer `item`.
 */
#define vector_partition_point(vector, item, condition)                                            \
    ({                                                                                             \
        size_t low_ = 0, high_ = (vector)->count;                                                  \
        while (low_ < high_) {                                                                     \
            size_t middle_ = low_ + (high_ - low_) / 2;                                            \
            __auto_type item = &(vector)->items[middle_];                                          \
            if (condition)                                                                         \
                low_ = middle_ + 1;                                                                \
            else                                                                                   \
                high_ = middle_;                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })
// NOLINTEND(bugprone-macro-parentheses)

#define AUTO_VECTOR(type) CLEANUP(vector_free) VECTOR(type)

/* These three give false when memory runs out, and leave the vector as it was. */
#define vector_reserve(vector, total)                                                              \
    (LIKELY((size_t)(total) <= (vector)->capacity) ||                                              \
     vector_grow((vector), (total), sizeof(*(vector)->items)))
#define vector_push(vector, ...)                                                                   \
    (vector_reserve((vector), (vector)->count + 1) &&                                              \
     ((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++, true))
/* New items are zeroed. */
#define vector_resize(vector, total) vector_set_count((vector), (total), sizeof(*(vector)->items))

#define vector_drop_first(vector, number) vector_shift((vector), (number), sizeof(*(vector)->items))
#define vector_last(vector) (&(vector)->items[(vector)->count - 1])
#define vector_sort(vector, compare)                                                               \
    ((vector)->count > 1                                                                           \
         ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), (compare))            \
         : (void)0)

/* Leaves the vector empty and usable. */
void vector_free(void *vector);

MUST_USE bool vector_grow(void *vector, size_t total, size_t item_size);
MUST_USE bool vector_set_count(void *vector, size_t total, size_t item_size);
void vector_shift(void *vector, size_t number, size_t item_size);
