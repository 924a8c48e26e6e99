/* A map of bounded size, which forgets the keys that have gone unused longest. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "spool/chunk.h"

/* It remembers at least this many keys. */
#define RECENT_MAP_SPAN 32768

struct recent_map {
    struct map newer, older;
};

/* The key's value, which starts as 0 and is valid until the next call; NULL without memory. */
MUST_USE uint64_t *recent_map_value(struct recent_map *map, uint64_t key);
void recent_map_free(struct recent_map *map);

static inline uint64_t segment_key(const struct chunk_header *header)
{
    return hash_u64(header->source) ^ header->segment;
}
