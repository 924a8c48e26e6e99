#include "base/vector.h"

#include <string.h>

/* Stands for every VECTOR type. */
struct __attribute__((may_alias)) any_vector {
    char *items;
    size_t count, capacity;
};

bool vector_grow(void *vector, size_t total, size_t item_size)
{
    struct any_vector *any = vector;
    size_t capacity = MAX(total, any->capacity + any->capacity / 2 + 4);
    char *items = reallocarray(any->items, capacity, item_size);
    if (!items)
        return false;
    any->items = items;
    any->capacity = capacity;
    return true;
}

bool vector_set_count(void *vector, size_t total, size_t item_size)
{
    struct any_vector *any = vector;
    if (total > any->capacity && !vector_grow(vector, total, item_size))
        return false;
    if (total > any->count)
        memset(any->items + any->count * item_size, 0, (total - any->count) * item_size);
    any->count = total;
    return true;
}

void vector_free(void *vector)
{
    struct any_vector *any = vector;
    free(any->items);
    *any = (struct any_vector){0};
}

void vector_shift(void *vector, size_t number, size_t item_size)
{
    struct any_vector *any = vector;
    any->count -= number;
    if (number)
        memmove(any->items, any->items + number * item_size, any->count * item_size);
}
