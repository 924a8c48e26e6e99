#include "base/intern.h"

#include <string.h>
#include <xxhash.h>

/* Keys whose hashes collide take the next hash that is free, which `hash` is left at. */
static uint32_t probe(const struct intern_table *table, const void *data, size_t size,
                      uint64_t *hash)
{
    for (*hash = XXH3_64bits(data, size);; ++*hash) {
        const struct map_entry *entry = map_find(&table->ids, *hash);
        if (!entry)
            return INTERN_NONE;
        const struct bytes *key = &table->keys.items[entry->value];
        if (key->size == size && (!size || !memcmp(key->data, data, size)))
            return entry->value;
    }
}

uint32_t intern_find(const struct intern_table *table, const void *data, size_t size)
{
    uint64_t hash;
    return probe(table, data, size, &hash);
}

uint32_t intern(struct intern_table *table, const void *data, size_t size)
{
    uint64_t hash;
    uint32_t id = probe(table, data, size, &hash);
    if (id != INTERN_NONE || table->keys.count == INTERN_NONE)
        return id;
    id = table->keys.count;
    const uint8_t *copy = arena_copy(&table->storage, data, size);
    if (!copy || !vector_reserve(&table->keys, id + 1) || !map_put(&table->ids, hash, id))
        return INTERN_NONE;
    table->keys.items[table->keys.count++] = (struct bytes){copy, size};
    return id;
}

uint32_t intern_string(struct intern_table *table, const char *text)
{
    return intern(table, text, strlen(text));
}

const char *intern_copy(struct intern_table *table, const char *text)
{
    uint32_t id = intern_string(table, text);
    return id == INTERN_NONE ? NULL : intern_text(table, id);
}

void intern_free(struct intern_table *table)
{
    vector_free(&table->keys);
    map_free(&table->ids);
    arena_free(&table->storage);
}
