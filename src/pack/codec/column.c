#include "pack/codec/column.h"

#include <stdlib.h>

bool column_grow(struct column *column, size_t extra)
{
    size_t capacity = MAX(column->size + extra + 64, 2 * column->capacity);
    uint8_t *data = column->failed ? NULL : realloc(column->data, capacity);
    if (!data) {
        column->failed = true;
        return false;
    }
    column->data = data;
    column->capacity = capacity;
    return true;
}

void column_free(struct column *column)
{
    free(column->data);
    *column = (struct column){0};
}
