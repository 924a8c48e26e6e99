/* Results kept in $XDG_CACHE_HOME/unspool. Whatever goes wrong only means working them out again.
 */
#pragma once

#include "base/macros.h"

struct cache_key {
    uint64_t high, low;
    const char *kind; /* a short word that ends the file's name */
};

/* The caller frees it. NULL if there is no sound entry that only this user could have written. */
void *disk_cache_load(struct cache_key key, size_t size_limit, size_t *size);
/* Makes room by removing the entries that were used least lately. */
void disk_cache_store(struct cache_key key, const void *data, size_t size);
