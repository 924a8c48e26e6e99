#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>

/* Whether to try again; waits if an inherited descriptor is non-blocking. */
static bool may_retry(int fd, short events)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    struct pollfd ready = {.fd = fd, .events = events};
    return poll(&ready, 1, -1) >= 0 || errno == EINTR;
}

struct usp_error *write_all(int fd, const void *data, size_t size, const char *name)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written >= 0)
            done += written;
        else if (errno == ENOSPC || errno == EDQUOT)
            return error_system(errno, "cannot write %s (free some space, or write elsewhere)",
                                name);
        else if (!may_retry(fd, POLLOUT))
            return error_system(errno, "cannot write %s", name);
    }
    return NULL;
}

struct usp_error *read_full(int fd, void *data, size_t size, size_t *got, const char *name)
{
    for (*got = 0; *got < size;) {
        ssize_t count = read(fd, (char *)data + *got, size - *got);
        if (count == 0)
            break;
        if (count > 0)
            *got += count;
        else if (!may_retry(fd, POLLIN))
            return error_system(errno, "cannot read %s", name);
    }
    return NULL;
}

bool read_at(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

PRINTF_LIKE(2, 0)
static struct usp_error *read_named(struct buffer *contents, const char *format, va_list arguments)
{
    enum {
        STEP = 16384
    };
    char path[PATH_MAX];
    vsnprintf(path, sizeof(path), format, arguments);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    for (size_t got = STEP; got == STEP; contents->size += got) {
        uint8_t *end = buffer_reserve(contents, STEP);
        TRY_ALLOC(end);
        TRY(read_full(fd, end, STEP, &got, path));
    }
    return NULL;
}

struct usp_error *read_file(struct buffer *contents, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    struct usp_error *error = read_named(contents, path_format, arguments);
    va_end(arguments);
    return error;
}

long read_number(long fallback, const char *path_format, ...)
{
    CLEANUP(buffer_free) struct buffer contents = {0};
    va_list arguments;
    va_start(arguments, path_format);
    bool failed = error_discard(read_named(&contents, path_format, arguments));
    va_end(arguments);
    const char *text = buffer_text(&contents);
    char *end;
    long number = strtol(text, &end, 10);
    return failed || end == text ? fallback : number;
}
