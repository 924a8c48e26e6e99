/* Numbers distinct byte strings 0, 1, 2.. and keeps one copy of each. A zeroed table is empty. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"

#define INTERN_NONE UINT32_MAX

struct intern_table {
    VECTOR(struct bytes) keys; /* by id; each is 8-byte aligned, NUL-terminated and never moves */
    struct map ids;
    struct arena storage;
};

/* The id, which equals the former `keys.count` if it is new; INTERN_NONE without memory. */
MUST_USE uint32_t intern(struct intern_table *table, const void *data, size_t size);
MUST_USE uint32_t intern_string(struct intern_table *table, const char *text);
/* The table's own copy of `text`; NULL without memory. */
MUST_USE const char *intern_copy(struct intern_table *table, const char *text);
/* INTERN_NONE for a key that was never added. */
uint32_t intern_find(const struct intern_table *table, const void *data, size_t size);
void intern_free(struct intern_table *table);

static inline const char *intern_text(const struct intern_table *table, uint32_t id)
{
    return (const char *)table->keys.items[id].data;
}
