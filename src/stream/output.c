#include "stream/output.h"

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "stream/address.h"

struct usp_error *hub_core_replay(const struct hub_core *core, size_t count,
                                  struct backlog *backlog)
{
    for (size_t i = 0; i < count; i++)
        TRY(backlog_push_chunk(backlog, core->definitions.items[i]));
    return NULL;
}

static struct usp_error *open_inherited(int inherited, const char *destination,
                                        struct output **output)
{
    if (isatty(inherited))
        return error_new(USP_ERROR_USAGE,
                         "a recording is not text, and '%s' is a terminal; redirect or pipe it",
                         destination);
    if ((fcntl(inherited, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return error_new(USP_ERROR_SYSTEM, "'%s' is not open for writing", destination);
    AUTO_CLOSE int fd = fcntl(inherited, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0)
        return error_system(errno, "cannot write to '%s'", destination);
    TRY(pipe_output_new(&fd, output));
    char *identity;
    TRY_ALLOC(asprintf(&identity, "fd %d", inherited) >= 0);
    (*output)->identity = identity;
    return NULL;
}

static struct usp_error *open_path(const char *path, const struct hub_options *options,
                                   bool may_wait, struct output **output)
{
    CLEANUP(place_close) struct place place = NO_PLACE;
    TRY(place_open(path, &place));
    AUTO_FREE char *identity = place_identity(&place);
    TRY_ALLOC(identity);
    AUTO_CLOSE int fd = -1;
    TRY(place_open_special(&place, may_wait, &fd));
    if (fd >= 0) {
        TRY(pipe_output_new(&fd, output));
    } else {
        TRY(place_check(&place));
        TRY((options->flight_time ? flight_output_new : file_output_new)(&place, options, output));
    }
    (*output)->identity = TAKE(identity);
    return NULL;
}

struct usp_error *output_new(const char *destination, const struct hub_options *options,
                             bool may_wait, struct output **output)
{
    if (starts_with(destination, UNIX_PREFIX))
        return socket_output_new(destination + strlen(UNIX_PREFIX), output);
    if (starts_with(destination, NATS_PREFIX))
        return nats_output_new(destination, options, output);
    TRY(refuse_other_url(destination));
    int inherited = descriptor_named_by(destination);
    if (inherited >= 0)
        return open_inherited(inherited, destination, output);
    return open_path(destination, options, may_wait, output);
}
