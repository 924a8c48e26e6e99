#include "stream/recent_map.h"

uint64_t *recent_map_value(struct recent_map *map, uint64_t key)
{
    if (map->newer.count == RECENT_MAP_SPAN) {
        struct map forgotten = map->older;
        map_clear(&forgotten);
        map->older = map->newer;
        map->newer = forgotten;
    }
    bool added;
    struct map_entry *entry = map_insert(&map->newer, key, &added);
    if (!entry)
        return NULL;
    if (added)
        entry->value = map_get(&map->older, key);
    return &entry->value;
}

void recent_map_free(struct recent_map *map)
{
    map_free(&map->newer);
    map_free(&map->older);
}
