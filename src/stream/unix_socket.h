/* Both ends of a private Unix socket. All descriptors are non-blocking. */
#pragma once

#include "stream/place.h"

struct listener {
    int fd;
    struct place place;
    dev_t device;
    ino_t inode; /* of the socket's file, or 0 */
};

#define NO_LISTENER ((struct listener){.fd = -1, .place = NO_PLACE})

/*
 * Listens with mode 0600, for the invoking user under sudo. Replaces a socket that nobody listens
 * on, and nothing else. `listener` starts as NO_LISTENER and is closed even after a failure.
 */
MUST_USE struct usp_error *listener_open(const char *path, struct listener *listener);
/* The next client that is root or the owner; others are turned away. -1 with errno if none. */
int listener_accept(const struct listener *listener);
/* Removes the socket's file. */
void listener_close(struct listener *listener);

/* USP_ERROR_NOT_FOUND if nobody listens there now. */
MUST_USE struct usp_error *unix_connect(const char *path, int *fd);
