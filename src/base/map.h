/* A hash map from any 64-bit key to a 64-bit value or a pointer. A zeroed map is empty. */
#pragma once

#include "base/macros.h"

struct map_entry {
    uint64_t key;
    union {
        uint64_t value;
        void *pointer;
    };
};

struct map {
    struct map_entry *slots; /* key 0 marks a free slot, so that key has the slot at `capacity` */
    size_t count, capacity;
    bool has_zero_key;
};

/* Finds the entry, or adds one with value 0; NULL when memory runs out. `added` may be NULL. */
MUST_USE struct map_entry *map_insert(struct map *map, uint64_t key, bool *added);
MUST_USE bool map_put(struct map *map, uint64_t key, uint64_t value);
MUST_USE bool map_put_pointer(struct map *map, uint64_t key, void *pointer);
void map_remove(struct map *map, uint64_t key);
/* Keeps the memory for reuse. */
void map_clear(struct map *map);
void map_free(struct map *map);
struct map_entry *map_next(const struct map *map, struct map_entry *previous);

/* The map must not gain or lose entries meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot be parenthesised
#define map_each(entry, map)                                                                       \
    for (struct map_entry *entry = map_next((map), NULL); entry; entry = map_next((map), entry))
// NOLINTEND(bugprone-macro-parentheses)

static inline uint64_t hash_u64(uint64_t key)
{
    unsigned __int128 product = (unsigned __int128)key * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* Entries move when the map gains or loses one. */
static inline struct map_entry *map_find(const struct map *map, uint64_t key)
{
    if (UNLIKELY(!map->count))
        return NULL;
    if (UNLIKELY(!key))
        return map->has_zero_key ? &map->slots[map->capacity] : NULL;
    for (size_t i = hash_u64(key);; i++) {
        struct map_entry *slot = &map->slots[i & (map->capacity - 1)];
        if (slot->key == key)
            return slot;
        if (!slot->key)
            return NULL;
    }
}

/* 0 for a missing key. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    const struct map_entry *entry = map_find(map, key);
    return entry ? entry->value : 0;
}

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
    const struct map_entry *entry = map_find(map, key);
    return entry ? entry->pointer : NULL;
}
