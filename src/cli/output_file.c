#include "cli/output_file.h"

#include <errno.h>
#include <fcntl.h>

#include "base/io.h"
#include "stream/place.h"

static struct usp_error *write_file(void *context, const void *data, size_t size)
{
    struct output_file *file = context;
    file->size += size;
    return write_all(file->fd, data, size, file->name);
}

static struct usp_error *rewrite_start(void *context, const void *data, size_t size)
{
    const struct output_file *file = context;
    errno = EIO;
    if (pwrite(file->fd, data, size, 0) != (ssize_t)size)
        return error_system(errno, "cannot write %s", file->name);
    return NULL;
}

static struct usp_error *open_file(struct output_file *file, const char *path,
                                   const struct input *input)
{
    bool is_standard = is_standard_output(path);
    *file = (struct output_file){{write_file, file}, -1, is_standard ? "standard output" : path};
    struct stat status;
    if (!(is_standard ? fstat(STDOUT_FILENO, &status) : stat(path, &status)) &&
        input_has_file(input, &status))
        return error_new(USP_ERROR_USAGE, "%s is an input; give -o another name", file->name);
    if (is_standard) {
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        return file->fd < 0 ? error_system(errno, "cannot write standard output") : NULL;
    }
    CLEANUP(place_close) struct place place = NO_PLACE;
    TRY(place_open(path, &place));
    TRY(place_open_special(&place, true, &file->fd));
    return file->fd < 0 ? place_replace(&place, &file->fd) : NULL;
}

struct usp_error *output_file_open(struct output_file *file, const char *path,
                                   const struct input *input)
{
    struct stat status;
    TRY(open_file(file, path, input));
    if (!fstat(file->fd, &status) && S_ISREG(status.st_mode) && !lseek(file->fd, 0, SEEK_CUR) &&
        !(fcntl(file->fd, F_GETFL) & O_APPEND))
        file->out.rewrite_start = rewrite_start;
    return NULL;
}

struct usp_error *output_file_close(struct output_file *file, struct usp_error *outcome)
{
    if (!outcome)
        outcome = outlet_flush(&file->out);
    outlet_free(&file->out);
    /* A network file system may report a failed write only now. */
    if (file->fd >= 0 && close(take_fd(&file->fd)) && errno != EINTR && !outcome)
        outcome = error_system(errno, "cannot write %s", file->name);
    if (outcome && error_number(outcome) == EPIPE)
        usp_error_free(TAKE(outcome));
    return outcome;
}
