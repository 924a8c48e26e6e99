/* The binaries that one thread has open for naming, within a limit on memory and descriptors. */
#pragma once

#include "base/vector.h"
#include "symbols/code_files.h"

struct open_code {
    const struct binary_info *info;
    struct code_files files;
    void *reader; /* the cache's user sets it */
};

struct code_cache {
    void (*free_reader)(void *reader);
    size_t (*reader_memory)(const void *reader);
    VECTOR(struct open_code *) entries; /* the last used comes last */
};

/* Finds the entry, or adds one with only `info` set. It lasts until the next call. */
MUST_USE struct usp_error *code_cache_get(struct code_cache *cache, const struct binary_info *info,
                                          struct open_code **code);
void code_cache_free(struct code_cache *cache);
