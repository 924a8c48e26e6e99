#include "base/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/vector.h"

#define CACHE_SIZE_LIMIT (256 << 20)
#define KEY_DIGITS 32

struct entry_name {
    char text[64];
};

static struct entry_name name_of(struct cache_key key)
{
    struct entry_name name;
    snprintf(name.text, sizeof(name.text), "%016" PRIx64 "%016" PRIx64 ".%.12s", key.high, key.low,
             key.kind);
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

/* An entry is a checksum followed by the data. */
void *disk_cache_load(struct cache_key key, size_t size_limit, size_t *size)
{
    AUTO_CLOSE int folder = open_folder(false);
    AUTO_CLOSE int fd =
        openat(folder, name_of(key).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    uint64_t checksum;
    if (!is_ours_alone(fd, &status) || !S_ISREG(status.st_mode))
        return NULL;
    *size = status.st_size - sizeof(checksum);
    AUTO_FREE void *data = *size && *size <= size_limit ? malloc(*size) : NULL;
    if (!data || !read_at(fd, &checksum, sizeof(checksum), 0) ||
        !read_at(fd, data, *size, sizeof(checksum)) ||
        checksum != XXH3_64bits_withSeed(data, *size, key.low))
        return NULL;
    return TAKE(data);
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
        if (strspn(file->d_name, "0123456789abcdef") != KEY_DIGITS ||
            fstatat(folder, file->d_name, &status, 0))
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

void disk_cache_store(struct cache_key key, const void *data, size_t size)
{
    AUTO_CLOSE int folder = open_folder(true);
    struct entry_name name = name_of(key), unfinished;
    snprintf(unfinished.text, sizeof(unfinished.text), "%.48s.%d", name.text, gettid());
    AUTO_CLOSE int fd =
        openat(folder, unfinished.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    uint64_t checksum = XXH3_64bits_withSeed(data, size, key.low);
    if (error_discard(write_all(fd, &checksum, sizeof(checksum), name.text)) ||
        error_discard(write_all(fd, data, size, name.text)) ||
        renameat(folder, unfinished.text, folder, name.text))
        unlinkat(folder, unfinished.text, 0);
    remove_oldest(take_fd(&folder));
}
