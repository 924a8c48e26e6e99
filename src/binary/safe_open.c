#include "binary/safe_open.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
#define RACE_RETRIES 4

static int fail_with(int number)
{
    errno = number;
    return -1;
}

/* Without openat2 (before Linux 5.6, or under a seccomp filter) no link is followed at all. */
static int locate_without_links(int root, const char *path)
{
    char copy[PATH_MAX], *rest = copy;
    if (snprintf(copy, sizeof(copy), "%s", path) >= (int)sizeof(copy))
        return fail_with(ENAMETOOLONG);
    int place = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (const char *name; place >= 0 && (name = strtok_r(rest, "/", &rest));) {
        AUTO_CLOSE int parent = place;
        place = strcmp(name, "..") ? openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                                   : fail_with(EXDEV);
    }
    return place;
}

/* An O_PATH descriptor, which names a file without calling on its driver. */
static int locate(int root, const char *path)
{
    if (root == OWN_ROOT)
        return open(path, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int place, tries = 0;
    do
        place = syscall(SYS_openat2, root, path, &how, sizeof(how));
    while (place < 0 && errno == EAGAIN && ++tries < RACE_RETRIES);
    return place < 0 && (errno == ENOSYS || errno == EPERM) ? locate_without_links(root, path)
                                                            : place;
}

int open_regular(int root, const char *path, struct stat *status)
{
    AUTO_CLOSE int place = locate(root, path);
    if (place < 0 || fstat(place, status))
        return -1;
    if (!S_ISREG(status->st_mode))
        return fail_with(EINVAL);
    char link[48];
    snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", place);
    int fd = open(link, READ_FLAGS);
    if (fd >= 0 || errno != ENOENT)
        return fd;

    /* There is no /proc, so go by the path again and see that it led to the same file. */
    struct stat again;
    AUTO_CLOSE int second = root == OWN_ROOT ? open(path, READ_FLAGS)
                                             : openat(root, path + strspn(path, "/"), READ_FLAGS);
    if (second < 0 || fstat(second, &again))
        return -1;
    if (again.st_dev != status->st_dev || again.st_ino != status->st_ino)
        return fail_with(ESTALE);
    return take_fd(&second);
}

int open_root(const char *path)
{
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int open_folder(int root, const char *path)
{
    struct stat status;
    AUTO_CLOSE int place = locate(root, path);
    if (place < 0 || fstat(place, &status))
        return -1;
    return S_ISDIR(status.st_mode) ? take_fd(&place) : fail_with(ENOTDIR);
}
