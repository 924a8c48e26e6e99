/* Where a file or socket is made: an open folder and a name in it, so that root is not misled. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

struct place {
    int folder;
    char *path;       /* as given */
    const char *name; /* its last part */
};

#define NO_PLACE ((struct place){.folder = -1})

/* A name in a place's folder. */
struct file_name {
    char text[NAME_MAX + 1];
};

/* As root, refuses a path that leads through another user's symbolic link. */
MUST_USE struct usp_error *place_open(const char *path, struct place *place);
void place_close(struct place *place);
/* Text that is equal for two spellings of one place; NULL without memory. */
MUST_USE char *place_identity(const struct place *place);

/* Root, the user of this process, or the one who started it through sudo. */
bool is_trusted_user(uid_t user);
/* Under sudo, hands a file that was just made to the invoking user. `fd` may be an O_PATH one. */
void give_to_invoking_user(int fd);

/* Opens a device or FIFO, which is written in place. For anything else `*fd` is -1. */
MUST_USE struct usp_error *place_open_special(const struct place *place, bool may_wait, int *fd);
/* Finds out, changing nothing, whether place_replace would work. */
MUST_USE struct usp_error *place_check(const struct place *place);
/* Makes a new, private file; what had its name becomes NAME.old. Links are never followed. */
MUST_USE struct usp_error *place_replace(const struct place *place, int *fd);
/* Makes a private file under a name that is not in use. */
MUST_USE struct usp_error *place_create(const struct place *place, const char *name, int *fd);
/* A name that has gone is no error: the user may move files away. */
MUST_USE struct usp_error *place_rename(const struct place *place, const char *from,
                                        const char *to);
