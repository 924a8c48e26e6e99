#include "stream/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CONNECT_ATTEMPTS 25
#define CONNECT_PAUSE_US 10000

static struct usp_error *new_socket(int *fd)
{
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *fd < 0 ? error_system(errno, "cannot make a socket") : NULL;
}

static bool set_address(struct sockaddr_un *address, const char *path)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return snprintf(address->sun_path, sizeof(address->sun_path), "%s", path) <
           (int)sizeof(address->sun_path);
}

/* A path that is too long for an address is reached through its open folder. */
static struct usp_error *address_of(const struct place *place, struct sockaddr_un *address)
{
    char indirect[PATH_MAX];
    snprintf(indirect, sizeof(indirect), "/proc/self/fd/%d/%s", place->folder, place->name);
    if (set_address(address, place->path) || set_address(address, indirect))
        return NULL;
    return error_system(ENAMETOOLONG, "cannot use %s as a socket", place->path);
}

/* A recorder's socket appears a moment before it listens. */
static bool connect_patiently(int client, const struct sockaddr_un *address)
{
    for (unsigned attempt = 1; connect(client, address, sizeof(*address)); attempt++) {
        if (errno != ECONNREFUSED || attempt == CONNECT_ATTEMPTS)
            return false;
        usleep(CONNECT_PAUSE_US);
    }
    return true;
}

struct usp_error *unix_connect(const char *path, int *fd)
{
    struct sockaddr_un address;
    CLEANUP(place_close) struct place place = NO_PLACE;
    if (!set_address(&address, path)) {
        TRY(place_open(path, &place));
        TRY(address_of(&place, &address));
    }
    AUTO_CLOSE int client = -1;
    TRY(new_socket(&client));
    if (connect_patiently(client, &address)) {
        *fd = take_fd(&client);
        return NULL;
    }
    if (errno == ENOENT || errno == ECONNREFUSED)
        return error_new(USP_ERROR_NOT_FOUND, "nothing listens at %s; is the recorder running?",
                         path);
    return error_system(errno, "cannot connect to %s%s", path,
                        errno == EACCES ? " (only its owner and root may)" : "");
}

static struct usp_error *remove_stale(const struct place *place)
{
    struct stat status;
    if (fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW))
        return NULL;
    if (!S_ISSOCK(status.st_mode))
        return error_new(USP_ERROR_SYSTEM, "%s exists and is not a socket; choose another name",
                         place->path);
    AUTO_CLOSE int probe = -1;
    AUTO(usp_error) *error = unix_connect(place->path, &probe);
    if (usp_error_code(error) != USP_ERROR_NOT_FOUND)
        return error_new(USP_ERROR_SYSTEM, "the socket %s is in use; choose another name",
                         place->path);
    if (unlinkat(place->folder, place->name, 0) && errno != ENOENT)
        return error_system(errno, "cannot remove the old socket %s", place->path);
    return NULL;
}

/* Someone who can write to the folder may have put another file there since the bind. */
static struct usp_error *adopt_file(struct listener *listener)
{
    const struct place *place = &listener->place;
    struct stat status;
    AUTO_CLOSE int file = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 || fstat(file, &status))
        return error_system(errno, "cannot listen at %s", place->path);
    if (!S_ISSOCK(status.st_mode) || status.st_nlink != 1)
        return error_new(USP_ERROR_SYSTEM, "%s changed while it was made; try again", place->path);
    listener->device = status.st_dev;
    listener->inode = status.st_ino;
    give_to_invoking_user(file);
    return NULL;
}

struct usp_error *listener_open(const char *path, struct listener *listener)
{
    struct sockaddr_un address;
    TRY(place_open(path, &listener->place));
    TRY(address_of(&listener->place, &address));
    TRY(remove_stale(&listener->place));
    TRY(new_socket(&listener->fd));
    /* Linux gives the file the mode that the socket has at the bind. */
    if (fchmod(listener->fd, 0600) || bind(listener->fd, &address, sizeof(address)) ||
        listen(listener->fd, SOMAXCONN))
        return error_system(errno, "cannot listen at %s", path);
    return adopt_file(listener);
}

int listener_accept(const struct listener *listener)
{
    for (;;) {
        struct ucred peer;
        socklen_t size = sizeof(peer);
        int client = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client < 0 || (!getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
                           is_trusted_user(peer.uid)))
            return client;
        close(client);
    }
}

void listener_close(struct listener *listener)
{
    struct place *place = &listener->place;
    struct stat status;
    if (listener->inode && !fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW) &&
        status.st_dev == listener->device && status.st_ino == listener->inode)
        unlinkat(place->folder, place->name, 0);
    listener->inode = 0;
    auto_close(&listener->fd);
    place_close(place);
}
