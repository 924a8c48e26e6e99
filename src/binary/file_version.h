/* One file with one content, as far as stat can tell. */
#pragma once

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/macros.h"

struct file_version {
    uint64_t device, inode, size, modified;
};

static inline uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline struct file_version file_version_of(const struct stat *status)
{
    return (struct file_version){status->st_dev, status->st_ino, status->st_size,
                                 nanoseconds_of(status->st_mtim)};
}

static inline bool file_version_matches(const struct file_version *version,
                                        const struct stat *status)
{
    struct file_version now = file_version_of(status);
    return !memcmp(version, &now, sizeof(now));
}
