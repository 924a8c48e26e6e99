#include "symbols/own_kallsyms.h"

#include <fcntl.h>
#include <xxhash.h>

#include "base/disk_cache.h"
#include "base/io.h"
#include "binary/forgive.h"
#include "binary/own_kernel.h"

/* Raise this whenever kallsyms_save would write something else. */
#define CACHE_REVISION 1
#define MAX_CACHED_SIZE (64 << 20)

/* Of the modules' names and addresses, which unlike their counts of users seldom change. */
static uint64_t hash_own_modules(void)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    uint64_t hash = 0;
    error_discard(read_file(&text, "/proc/modules"));
    for (const char *line = buffer_text(&text), *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *address = memmem(line, end - line, " 0x", 3) ?: end;
        hash = XXH3_64bits_withSeed(line, strcspn(line, " \n"), hash);
        hash = XXH3_64bits_withSeed(address, end - address, hash);
    }
    return hash;
}

bool own_kallsyms_is_stale(const struct own_kallsyms *own)
{
    return hash_own_modules() != own->modules_hash;
}

/* False if addresses are hidden from us: a copy from a more trusted run must not get around that.
 */
static bool make_key(const struct own_kallsyms *own, struct cache_key *key)
{
    CLEANUP(buffer_free) struct buffer identity = {0};
    uint64_t text = own_kernel_text();
    if (!text || error_discard(read_file(&identity, "/proc/sys/kernel/random/boot_id")))
        return false;
    buffer_put_u64(&identity, text);
    buffer_put_u64(&identity, own->modules_hash);
    XXH128_hash_t hash = XXH3_128bits_withSeed(identity.data, identity.size, CACHE_REVISION);
    *key = (struct cache_key){hash.high64, hash.low64, "kallsyms"};
    return !identity.failed;
}

static void store(struct cache_key key, const struct kallsyms *list)
{
    CLEANUP(buffer_free) struct buffer saved = {0};
    kallsyms_save(list, &saved);
    if (!saved.failed && saved.size <= MAX_CACHED_SIZE)
        disk_cache_store(key, saved.data, saved.size);
}

static struct usp_error *read_from_kernel(struct kallsyms *list, const atomic_bool *stop)
{
    AUTO_CLOSE int fd = open(OWN_KALLSYMS, O_RDONLY | O_CLOEXEC);
    struct usp_error *error = fd < 0 ? NULL : kallsyms_read(list, fd, OWN_KALLSYMS, stop);
    if (error)
        kallsyms_free(list);
    return forgive(error);
}

struct usp_error *own_kallsyms_read_generated(struct own_kallsyms *own, const atomic_bool *stop)
{
    if (!own->lacks_generated)
        return NULL;
    own->lacks_generated = false;
    own->generated.takes_only_generated = true;
    return read_from_kernel(&own->generated, stop);
}

struct usp_error *own_kallsyms_read(struct own_kallsyms *own, struct kallsyms *list,
                                    const atomic_bool *stop)
{
    bool is_first = !own->has_read;
    kallsyms_free(&own->generated);
    *own = (struct own_kallsyms){.has_read = true, .modules_hash = hash_own_modules()};
    kallsyms_free(list);
    struct cache_key key;
    bool uses_cache = is_first && make_key(own, &key);
    size_t size;
    AUTO_FREE uint8_t *saved = uses_cache ? disk_cache_load(key, MAX_CACHED_SIZE, &size) : NULL;
    if (saved)
        TRY(kallsyms_load(list, (struct bytes){saved, size}));
    if ((own->lacks_generated = list->symbols.count))
        return NULL;
    TRY(read_from_kernel(list, stop));
    if (uses_cache && list->symbols.count && !*stop && !own_kallsyms_is_stale(own))
        store(key, list);
    return NULL;
}
