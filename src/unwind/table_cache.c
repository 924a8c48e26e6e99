#include "unwind/table_cache.h"

#include <xxhash.h>

#include "base/disk_cache.h"

/* Raise this whenever the same file would compile to a different table. */
#define COMPILER_REVISION 3

struct table_key table_key_of(const struct elf_file *file, struct bytes cfi, bool has_debug_file)
{
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);
    const struct build_id *id = elf_file_build_id(file);
    uint64_t seed = XXH3_64bits_withSeed(UNSPOOL_VERSION, sizeof(UNSPOOL_VERSION),
                                         COMPILER_REVISION << 1 | has_debug_file);
    seed = XXH3_64bits_withSeed(elf_file_header(file), sizeof(Elf64_Ehdr), seed);
    seed = XXH3_64bits_withSeed(segments, count * sizeof(*segments), seed);
    seed = XXH3_64bits_withSeed(id->bytes, id->size, seed);
    /* Some rules come from the code, which can change while all of the above stays. */
    if (!id->size)
        seed = XXH3_64bits_withSeed(elf_file_version(file), sizeof(struct file_version), seed);
    XXH128_hash_t hash = XXH3_128bits_withSeed(cfi.data, cfi.size, seed);
    return (struct table_key){hash.high64, hash.low64};
}

static struct cache_key cache_key_of(const struct table_key *key)
{
    return (struct cache_key){key->high, key->low, "table"};
}

struct unwind_table *table_cache_load(const struct table_key *key)
{
    size_t size;
    AUTO_FREE struct unwind_table *table =
        disk_cache_load(cache_key_of(key), MAX_TABLE_WORDS * sizeof(uint32_t), &size);
    if (!table || size < sizeof(struct table_header) ||
        table->header.word_count * sizeof(uint32_t) != size)
        return NULL;
    return TAKE(table);
}

void table_cache_store(const struct table_key *key, const struct unwind_table *table)
{
    disk_cache_store(cache_key_of(key), table, table->header.word_count * sizeof(uint32_t));
}
