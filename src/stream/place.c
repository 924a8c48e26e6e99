#include "stream/place.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

/* The user or group id that sudo left in a variable, or -1. */
static id_t invoking_id(const char *variable)
{
    const char *text = geteuid() == 0 ? secure_getenv(variable) : NULL;
    if (!text || *text < '0' || *text > '9')
        return -1;
    char *end;
    unsigned long id = strtoul(text, &end, 10);
    return *end || id > UINT32_MAX ? (id_t)-1 : (id_t)id;
}

bool is_trusted_user(uid_t user)
{
    return user == 0 || user == geteuid() || user == invoking_id("SUDO_UID");
}

void give_to_invoking_user(int fd)
{
    uid_t user = invoking_id("SUDO_UID");
    /* Some file systems have no owners, and the recording matters more than its owner. */
    if (user != (uid_t)-1 && fchownat(fd, "", user, invoking_id("SUDO_GID"), AT_EMPTY_PATH))
        return;
}

static struct usp_error *check_link(const struct stat *status, const char *name, const char *path)
{
    if (!S_ISLNK(status->st_mode) || geteuid() != 0 || is_trusted_user(status->st_uid))
        return NULL;
    return error_new(USP_ERROR_PERMISSION,
                     "will not write %s as root: '%s' is a link that belongs to user %u; "
                     "give the path that it leads to",
                     path, name, status->st_uid);
}

static struct usp_error *enter_folder(int *folder, const char *name, const char *path)
{
    int next = openat(*folder, name, FOLDER_FLAGS | O_NOFOLLOW);
    struct stat status;
    if (next < 0 && !fstatat(*folder, name, &status, AT_SYMLINK_NOFOLLOW) &&
        S_ISLNK(status.st_mode)) {
        TRY(check_link(&status, name, path));
        next = openat(*folder, name, FOLDER_FLAGS);
    }
    if (next < 0)
        return error_system(errno, "cannot open the folder of %s", path);
    auto_close(folder);
    *folder = next;
    return NULL;
}

struct usp_error *place_open(const char *path, struct place *place)
{
    const char *slash = strrchr(path, '/');
    size_t folder_length = slash ? slash + 1 - path : 0;
    if (!path[folder_length])
        return error_new(USP_ERROR_USAGE, "'%s' lacks a file name", path);
    AUTO_FREE char *folders = strndup(path, folder_length);
    AUTO_FREE char *copy = strdup(path);
    TRY_ALLOC(folders && copy);
    AUTO_CLOSE int folder = AT_FDCWD;
    TRY(enter_folder(&folder, *path == '/' ? "/" : ".", path));
    char *rest = folders;
    for (const char *name; (name = strtok_r(rest, "/", &rest));)
        TRY(enter_folder(&folder, name, path));
    place->folder = take_fd(&folder);
    place->name = copy + folder_length;
    place->path = TAKE(copy);
    return NULL;
}

void place_close(struct place *place)
{
    auto_close(&place->folder);
    free(TAKE(place->path));
}

char *place_identity(const struct place *place)
{
    struct stat folder;
    char *identity;
    if (fstat(place->folder, &folder) || asprintf(&identity, "%ju:%ju/%s", (uintmax_t)folder.st_dev,
                                                  (uintmax_t)folder.st_ino, place->name) < 0)
        return NULL;
    return identity;
}

static bool is_special(mode_t mode)
{
    return S_ISFIFO(mode) || S_ISCHR(mode) || S_ISBLK(mode);
}

/* Whoever made a FIFO in a folder such as /tmp gets to read what is written to it. */
static bool is_planted(const struct place *place, const struct stat *status)
{
    struct stat folder;
    return S_ISFIFO(status->st_mode) && !is_trusted_user(status->st_uid) &&
           (fstat(place->folder, &folder) || (folder.st_mode & S_IWOTH));
}

struct usp_error *place_open_special(const struct place *place, bool may_wait, int *fd)
{
    struct stat entry, target, opened;
    *fd = -1;
    if (fstatat(place->folder, place->name, &entry, AT_SYMLINK_NOFOLLOW) ||
        fstatat(place->folder, place->name, &target, 0) || !is_special(target.st_mode))
        return NULL;
    TRY(check_link(&entry, place->name, place->path));
    if (is_planted(place, &target))
        return error_new(USP_ERROR_PERMISSION,
                         "%s is a FIFO of user %u in a public folder; choose another name",
                         place->path, target.st_uid);
    int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | (S_ISLNK(entry.st_mode) ? 0 : O_NOFOLLOW);
    AUTO_CLOSE int special =
        openat(place->folder, place->name, flags | (may_wait ? 0 : O_NONBLOCK));
    if (special < 0 && errno == ENXIO && S_ISFIFO(target.st_mode))
        return error_new(USP_ERROR_SYSTEM, "nothing reads the FIFO %s; start its reader first",
                         place->path);
    if (special < 0 || fstat(special, &opened))
        return error_system(errno, "cannot open %s", place->path);
    if (opened.st_dev != target.st_dev || opened.st_ino != target.st_ino)
        return error_new(USP_ERROR_SYSTEM, "%s changed while it was opened; try again",
                         place->path);
    *fd = take_fd(&special);
    return NULL;
}

static struct usp_error *old_name(const struct place *place, struct file_name *old)
{
    if (snprintf(old->text, sizeof(old->text), "%s.old", place->name) >= (int)sizeof(old->text))
        return error_system(ENAMETOOLONG, "cannot create %s", place->path);
    return NULL;
}

static struct usp_error *check_replaceable(const struct place *place, const char *name,
                                           const char *suffix)
{
    struct stat status, folder;
    if (fstatat(place->folder, name, &status, AT_SYMLINK_NOFOLLOW))
        return NULL;
    if (S_ISDIR(status.st_mode))
        return error_new(USP_ERROR_SYSTEM, "%s%s is a folder; choose another name", place->path,
                         suffix);
    if (S_ISSOCK(status.st_mode))
        return error_new(USP_ERROR_SYSTEM,
                         "%s%s is a socket; choose another name, or listen with -o unix:PATH",
                         place->path, suffix);
    uid_t user = geteuid();
    if (user && status.st_uid != user && !fstat(place->folder, &folder) &&
        (folder.st_mode & S_ISVTX) && folder.st_uid != user)
        return error_new(USP_ERROR_PERMISSION, "%s%s belongs to user %u; choose another name",
                         place->path, suffix, status.st_uid);
    return NULL;
}

struct usp_error *place_check(const struct place *place)
{
    struct file_name old, trial;
    TRY(old_name(place, &old));
    TRY(check_replaceable(place, place->name, ""));
    if (!faccessat(place->folder, place->name, F_OK, 0))
        TRY(check_replaceable(place, old.text, ".old"));
    snprintf(trial.text, sizeof(trial.text), ".unspool-%d-%jx", getpid(), (uintmax_t)clock_now());
    AUTO_CLOSE int fd = -1;
    TRY(place_create(place, trial.text, &fd));
    unlinkat(place->folder, trial.text, 0);
    return NULL;
}

struct usp_error *place_replace(const struct place *place, int *fd)
{
    struct file_name old;
    struct stat status;
    TRY(old_name(place, &old));
    if (fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW))
        return place_create(place, place->name, fd);
    /* An empty file, as mktemp makes, is not worth the place of an older recording. */
    if (S_ISREG(status.st_mode) && !status.st_size && !unlinkat(place->folder, place->name, 0))
        return place_create(place, place->name, fd);
    TRY(place_rename(place, place->name, old.text));
    struct usp_error *error = place_create(place, place->name, fd);
    if (error)
        renameat2(place->folder, old.text, place->folder, place->name, RENAME_NOREPLACE);
    return error;
}

struct usp_error *place_create(const struct place *place, const char *name, int *fd)
{
    *fd = openat(place->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*fd < 0)
        return error_system(errno, "cannot create %s (choose another place with -o)", place->path);
    give_to_invoking_user(*fd);
    return NULL;
}

struct usp_error *place_rename(const struct place *place, const char *from, const char *to)
{
    if (renameat(place->folder, from, place->folder, to) && errno != ENOENT)
        return error_system(errno, "cannot rename %.*s%s to %s", (int)(place->name - place->path),
                            place->path, from, to);
    return NULL;
}
