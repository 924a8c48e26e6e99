/* A subscription to the bytes of a recording: from a socket, a pipe or a file. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "stream/address.h"
#include "stream/requests.h"
#include "stream/subscription.h"
#include "stream/unix_socket.h"

#define CONNECT_INTERVAL (20 * NS_PER_MS)

struct pipe_subscription {
    struct subscription subscription;
    char *name;
    int fd;
    bool is_socket, is_drained;
    kind_set kinds;
    struct chunk_parser *parser;
    uint8_t block[65536];
};

static struct pipe_subscription *self_of(struct subscription *subscription)
{
    return CONTAINER_OF(subscription, struct pipe_subscription, subscription);
}

/* A recorder that does not take the request has gone, which reading will show. */
static void request(const struct pipe_subscription *self, const char *line)
{
    if (self->is_socket)
        send(self->fd, line, strlen(line), MSG_NOSIGNAL);
}

static void restart(struct subscription *subscription)
{
    request(self_of(subscription), REQUEST_RESTART "\n");
}

static struct usp_error *read_more(struct pipe_subscription *self, uint64_t deadline, bool *got)
{
    uint64_t now = clock_now();
    struct timespec timeout = timespec_of(deadline > now ? deadline - now : 0);
    struct pollfd input = {.fd = self->fd, .events = POLLIN};
    if (!(*got = ppoll(&input, 1, &timeout, NULL) > 0))
        return NULL;
    ssize_t size = read(self->fd, self->block, sizeof(self->block));
    if (size > 0)
        return chunk_parser_feed(self->parser, self->block, size);
    if (size == 0 || errno == ECONNRESET) {
        chunk_parser_finish(self->parser);
        self->is_drained = true;
    } else if (errno != EAGAIN && errno != EINTR) {
        return error_system(errno, "cannot read %s", self->name);
    }
    return NULL;
}

static struct usp_error *next(struct subscription *subscription, uint64_t deadline,
                              struct chunk **wanted)
{
    struct pipe_subscription *self = self_of(subscription);
    for (bool goes_on = true; goes_on;) {
        AUTO(chunk) *chunk = NULL;
        struct usp_error *error = chunk_parser_next(self->parser, &chunk);
        if (error)
            return error_wrap(error, "%s", self->name);
        subscription->damage = *chunk_parser_damage(self->parser);
        subscription->has_ended = !chunk && self->is_drained;
        if (chunk && (self->kinds & kind_bit(chunk->header.kind)))
            *wanted = TAKE(chunk);
        if (*wanted || subscription->has_ended)
            break;
        if (!chunk)
            TRY(read_more(self, deadline, &goes_on));
    }
    return NULL;
}

static struct usp_error *join_socket(struct pipe_subscription *self, const char *path,
                                     uint64_t wait_time)
{
    for (uint64_t start = clock_now();;) {
        AUTO(usp_error) *error = unix_connect(path, &self->fd);
        if (!error)
            break;
        if (usp_error_code(error) != USP_ERROR_NOT_FOUND || clock_now() - start >= wait_time)
            return TAKE(error);
        nanosleep(&(struct timespec){.tv_nsec = CONNECT_INTERVAL}, NULL);
    }
    self->is_socket = true;
    if (self->kinds == ALL_KINDS)
        return NULL;
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_put_text(&line, REQUEST_STREAMS);
    put_kinds(&line, self->kinds);
    buffer_put_text(&line, "\n");
    request(self, buffer_text(&line));
    return buffer_check(&line);
}

static struct usp_error *open_source(struct pipe_subscription *self, const char *source,
                                     uint64_t wait_time)
{
    struct stat status;
    if (starts_with(source, UNIX_PREFIX))
        return join_socket(self, source + strlen(UNIX_PREFIX), wait_time);
    if (!strcmp(source, "-") && isatty(STDIN_FILENO))
        return error_new(USP_ERROR_USAGE, "standard input is a terminal; pipe a recording in");
    if (!strcmp(source, "-"))
        self->fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (!stat(source, &status) && S_ISSOCK(status.st_mode))
        return join_socket(self, source, wait_time);
    else
        self->fd = open(source, O_RDONLY | O_CLOEXEC);
    return self->fd < 0 ? error_system(errno, "cannot open %s", self->name) : NULL;
}

/* A recorder sends the file header at the moment that the subscriber joins. */
static struct usp_error *read_header(struct pipe_subscription *self)
{
    size_t size;
    AUTO(usp_error) *error =
        read_full(self->fd, self->block, SPOOL_FILE_HEADER_SIZE, &size, self->name);
    if (self->is_socket && !size)
        return error_new(USP_ERROR_SYSTEM,
                         "%s hung up: the recorder is ending, is another user's, or has too many "
                         "subscribers",
                         self->name);
    TRY(TAKE(error));
    if (!is_spool_file(self->block, size))
        return error_new(USP_ERROR_FORMAT,
                         "%s gives no recording; it should be a -o of unspool record or import",
                         self->name);
    return chunk_parser_feed(self->parser, self->block, size);
}

static void destroy(struct subscription *subscription)
{
    struct pipe_subscription *self = self_of(subscription);
    chunk_parser_free(self->parser);
    auto_close(&self->fd);
    free(self->name);
    free(self);
}

struct usp_error *pipe_subscription_open(const char *source,
                                         const struct subscription_options *options,
                                         struct subscription **subscription)
{
    static const struct subscription_type type = {next, restart, destroy};
    struct pipe_subscription *self = calloc(1, sizeof(*self));
    TRY_ALLOC(self);
    self->subscription.type = &type;
    self->fd = -1;
    self->kinds = options->kinds;
    *subscription = &self->subscription;
    TRY_ALLOC(self->name = strdup(strcmp(source, "-") ? source : "standard input"));
    TRY_ALLOC(self->parser = chunk_parser_new());
    TRY(open_source(self, source, options->wait_time));
    return read_header(self);
}
