#include "unwind/table_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/text.h"
#include "base/vector.h"

/* Raise this whenever the same file would compile to a different table. */
#define COMPILER_REVISION 3
#define CACHE_SIZE_LIMIT (256 << 20)

struct entry_name {
    char text[64];
};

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

static struct entry_name name_of(const struct table_key *key)
{
    struct entry_name name;
    snprintf(name.text, sizeof(name.text), "%016" PRIx64 "%016" PRIx64 ".table", key->high,
             key->low);
    return name;
}

static bool is_ours_alone(int fd, struct stat *status)
{
    return fd >= 0 && !fstat(fd, status) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* Under sudo, HOME may be another user's: nothing is created there. */
static int open_subfolder(int parent, const char *name, bool create)
{
    struct stat status;
    if (create && parent >= 0 && !fstat(parent, &status) && status.st_uid == geteuid())
        mkdirat(parent, name, 0700);
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int open_folder(bool create)
{
    const char *named = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    char path[PATH_MAX];
    if (named && *named == '/')
        snprintf(path, sizeof(path), "%s", named);
    else if (home && *home == '/')
        snprintf(path, sizeof(path), "%s/.cache", home);
    else
        return -1;
    AUTO_CLOSE int caches = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (caches < 0) {
        char *last = strrchr(path, '/');
        *last = '\0';
        AUTO_CLOSE int parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        caches = open_subfolder(parent, last + 1, create);
    }
    struct stat status;
    AUTO_CLOSE int folder = open_subfolder(caches, "unspool", create);
    return is_ours_alone(folder, &status) ? take_fd(&folder) : -1;
}

static uint64_t checksum_of(const struct table_key *key, const void *table, size_t size)
{
    return XXH3_64bits_withSeed(table, size, key->low);
}

/* An entry is a checksum followed by the table. */
struct unwind_table *table_cache_load(const struct table_key *key)
{
    AUTO_CLOSE int folder = open_folder(false);
    AUTO_CLOSE int fd =
        openat(folder, name_of(key).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    uint64_t checksum;
    if (!is_ours_alone(fd, &status) || !S_ISREG(status.st_mode))
        return NULL;
    size_t size = status.st_size - sizeof(checksum);
    if (size < sizeof(struct table_header) || size > MAX_TABLE_WORDS * sizeof(uint32_t))
        return NULL;
    AUTO_FREE struct unwind_table *table = malloc(size);
    if (!table || !read_at(fd, &checksum, sizeof(checksum), 0) ||
        !read_at(fd, table, size, sizeof(checksum)) || checksum != checksum_of(key, table, size) ||
        table->header.word_count * sizeof(uint32_t) != size)
        return NULL;
    return TAKE(table);
}

struct entry {
    struct entry_name name;
    time_t used;
    off_t size;
};

static int compare_newest_first(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)b)->used, ((const struct entry *)a)->used);
}

static void remove_oldest(int folder)
{
    DIR *listing = fdopendir(folder);
    if (!listing) {
        close(folder);
        return;
    }
    AUTO_VECTOR(struct entry) entries = {0};
    for (struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (!strstr(file->d_name, ".table") || fstatat(folder, file->d_name, &status, 0))
            continue;
        struct entry entry = {.used = MAX(status.st_atime, status.st_mtime),
                              .size = status.st_size};
        snprintf(entry.name.text, sizeof(entry.name.text), "%.63s", file->d_name);
        if (!vector_push(&entries, entry))
            break;
    }
    vector_sort(&entries, compare_newest_first);
    off_t total = 0;
    vector_each(entry, &entries)
        if ((total += entry->size) > CACHE_SIZE_LIMIT)
            unlinkat(folder, entry->name.text, 0);
    closedir(listing);
}

void table_cache_store(const struct table_key *key, const struct unwind_table *table)
{
    AUTO_CLOSE int folder = open_folder(true);
    struct entry_name name = name_of(key), unfinished;
    snprintf(unfinished.text, sizeof(unfinished.text), "%.40s.%d", name.text, gettid());
    AUTO_CLOSE int fd =
        openat(folder, unfinished.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    size_t size = table->header.word_count * sizeof(uint32_t);
    uint64_t checksum = checksum_of(key, table, size);
    if (error_discard(write_all(fd, &checksum, sizeof(checksum), name.text)) ||
        error_discard(write_all(fd, table, size, name.text)) ||
        renameat(folder, unfinished.text, folder, name.text))
        unlinkat(folder, unfinished.text, 0);
    remove_oldest(take_fd(&folder));
}
