#include "base/map.h"

#include <stdlib.h>
#include <string.h>

#define KEPT_CAPACITY 256

static struct map_entry *free_slot_for(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, i = hash_u64(key) & mask;
    while (map->slots[i].key)
        i = (i + 1) & mask;
    return &map->slots[i];
}

static bool resize(struct map *map, size_t capacity)
{
    struct map resized = *map;
    resized.capacity = capacity;
    resized.slots = calloc(capacity + 1, sizeof(*resized.slots));
    if (!resized.slots)
        return false;
    map_each(entry, map)
        *(entry->key ? free_slot_for(&resized, entry->key) : &resized.slots[capacity]) = *entry;
    free(map->slots);
    *map = resized;
    return true;
}

struct map_entry *map_insert(struct map *map, uint64_t key, bool *added)
{
    struct map_entry *entry = map_find(map, key);
    if (added)
        *added = !entry;
    if (entry)
        return entry;
    if (map->count * 8 >= map->capacity * 5 && !resize(map, MAX(map->capacity * 2, 8)))
        return NULL;
    entry = key ? free_slot_for(map, key) : &map->slots[map->capacity];
    *entry = (struct map_entry){.key = key};
    map->has_zero_key |= !key;
    map->count++;
    return entry;
}

bool map_put(struct map *map, uint64_t key, uint64_t value)
{
    struct map_entry *entry = map_insert(map, key, NULL);
    if (entry)
        entry->value = value;
    return entry != NULL;
}

bool map_put_pointer(struct map *map, uint64_t key, void *pointer)
{
    return map_put(map, key, (uintptr_t)pointer);
}

void map_remove(struct map *map, uint64_t key)
{
    struct map_entry *entry = map_find(map, key);
    if (!entry)
        return;
    map->count--;
    if (!key) {
        map->has_zero_key = false;
        return;
    }
    /* Close the hole with later entries that could not be found across it. */
    size_t mask = map->capacity - 1, hole = entry - map->slots;
    for (size_t i = (hole + 1) & mask; map->slots[i].key; i = (i + 1) & mask) {
        size_t home = hash_u64(map->slots[i].key) & mask;
        if (((i - home) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].key = 0;
    /* Or it would stay as large as its busiest moment made it. Without memory, it does. */
    if (map->capacity > KEPT_CAPACITY && map->count < map->capacity / 6)
        resize(map, map->capacity / 2);
}

void map_clear(struct map *map)
{
    if (map->count)
        memset(map->slots, 0, map->capacity * sizeof(*map->slots));
    map->count = 0;
    map->has_zero_key = false;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

struct map_entry *map_next(const struct map *map, struct map_entry *previous)
{
    size_t i = previous ? (size_t)(previous - map->slots) + 1 : 0;
    for (; i < map->capacity; i++)
        if (map->slots[i].key)
            return &map->slots[i];
    return i == map->capacity && map->has_zero_key ? &map->slots[i] : NULL;
}
