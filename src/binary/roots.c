#include "binary/roots.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/thread.h"

void roots_init(struct roots *roots)
{
    *roots = (struct roots){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void roots_free(struct roots *roots)
{
    while (roots->count)
        close(roots->slots[--roots->count].fd);
}

/* The mount counts too: one folder has other things mounted below it in another namespace. */
static uint64_t identify(int folder, const char *path)
{
    struct statx status = {0};
    if (statx(folder, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status))
        return 1;
    uint64_t device = (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor;
    return hash_u64(hash_u64(hash_u64(device) + status.stx_ino) + status.stx_mnt_id) | 1;
}

static int find(const struct roots *roots, uint64_t key)
{
    for (unsigned i = 0; i < roots->count; i++)
        if (roots->slots[i].key == key)
            return roots->slots[i].fd;
    return -1;
}

uint64_t roots_remember(struct roots *roots, int root)
{
    uint64_t key = identify(root, "");
    if (key == identify(AT_FDCWD, "/"))
        return OWN_ROOT_KEY;
    HOLD(&roots->lock);
    int copy = find(roots, key) < 0 ? fcntl(root, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy < 0)
        return key;
    if (roots->count == MAX_ROOTS)
        close(roots->slots[roots->next].fd);
    else
        roots->count++;
    roots->slots[roots->next].key = key;
    roots->slots[roots->next].fd = copy;
    roots->next = (roots->next + 1) % MAX_ROOTS;
    return key;
}

int roots_open(struct roots *roots, uint64_t key)
{
    HOLD(&roots->lock);
    int fd = find(roots, key);
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

unsigned roots_list(struct roots *roots, uint64_t keys[MAX_ROOTS])
{
    HOLD(&roots->lock);
    for (unsigned i = 0; i < roots->count; i++)
        keys[i] = roots->slots[i].key;
    return roots->count;
}
