#include "symbols/code_cache.h"

#include <sys/resource.h>

#define MAX_ENTRIES 64
/* An entry may hold four files, there are two caches, and others need descriptors more. */
#define DESCRIPTORS_PER_ENTRY 16
#define MEMORY_LIMIT (96 << 20)

static void close_code(const struct code_cache *cache, struct open_code *code)
{
    if (code->reader)
        cache->free_reader(code->reader);
    code_files_close(&code->files);
    free(code);
}

static struct open_code *take_out(struct code_cache *cache, uint32_t id)
{
    struct open_code *found = NULL;
    size_t kept = 0;
    vector_each(code, &cache->entries) {
        if ((*code)->info->id == id)
            found = *code;
        else
            cache->entries.items[kept++] = *code;
    }
    cache->entries.count = kept;
    return found;
}

/* The largest is spared whatever its size, or else it would be read again for every batch. */
static bool is_over_limit(const struct code_cache *cache)
{
    size_t total = 0, largest = 0;
    vector_each(code, &cache->entries) {
        size_t size = (*code)->reader ? cache->reader_memory((*code)->reader) : 0;
        total += size;
        largest = MAX(largest, size);
    }
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return cache->entries.count > MIN(MAX_ENTRIES, files.rlim_cur / DESCRIPTORS_PER_ENTRY) ||
           total - largest > MEMORY_LIMIT;
}

struct usp_error *code_cache_get(struct code_cache *cache, const struct binary_info *info,
                                 struct open_code **code)
{
    TRY_ALLOC(vector_reserve(&cache->entries, cache->entries.count + 1));
    struct open_code *found = take_out(cache, info->id);
    if (found && found->info != info)
        close_code(cache, TAKE(found)); /* its file has turned up since */
    while (is_over_limit(cache)) {
        close_code(cache, cache->entries.items[0]);
        vector_drop_first(&cache->entries, 1);
    }
    if (!found)
        TRY_ALLOC(found = calloc(1, sizeof(*found)));
    found->info = info;
    *code = cache->entries.items[cache->entries.count++] = found;
    return NULL;
}

void code_cache_free(struct code_cache *cache)
{
    vector_each(code, &cache->entries)
        close_code(cache, *code);
    vector_free(&cache->entries);
}
