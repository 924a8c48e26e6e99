#include "control/client.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/text.h"
#include "control/verbs.h"
#include "stream/unix_socket.h"

#define MAX_REPLY_SIZE (16 << 20)

/* Mistakes are found here, where they need no recorder. */
static struct usp_error *check(const char *line, bool *stops)
{
    AUTO_FREE char *copy = strdup(line);
    TRY_ALLOC(copy);
    CLEANUP(request_free) struct request request = {0};
    TRY(request_parse(copy, &request));
    vector_each(change, &request.changes)
        *stops |= change->kind == CHANGE_STOP;
    return NULL;
}

static struct usp_error *no_answer(const char *path)
{
    return error_new(USP_ERROR_FORMAT,
                     "no answer came from %s; has the recording ended, or is it "
                     "another user's, or not the socket of --control?",
                     path);
}

static struct usp_error *read_reply(FILE *connection, const char *path, struct buffer *body)
{
    char head[64], *rest;
    if (!fgets(head, sizeof(head), connection) ||
        !(starts_with(head, "ok ") || starts_with(head, "error ")))
        return no_answer(path);
    rest = strchr(head, ' ');
    unsigned long code = *head == 'e' ? strtoul(rest, &rest, 10) : USP_OK,
                  size = strtoul(rest, &rest, 10);
    if (*rest != '\n' || size > MAX_REPLY_SIZE)
        return no_answer(path);
    uint8_t *text = buffer_reserve(body, size + 1);
    TRY_ALLOC(text);
    if (fread(text, 1, size, connection) != size)
        return no_answer(path);
    if (*head == 'e')
        return error_new(code ?: USP_ERROR_SYSTEM, "%.*s", (int)(size - !!size), text);
    body->size += size;
    return NULL;
}

struct usp_error *control_ask(const char *path, const char *line, struct buffer *body)
{
    bool stops = false;
    TRY(check(line, &stops));
    AUTO_CLOSE int fd = -1;
    TRY(unix_connect(path, &fd));
    fcntl(fd, F_SETFL, 0);
    if (send(fd, line, strlen(line), MSG_NOSIGNAL) < 0 || send(fd, "\n", 1, MSG_NOSIGNAL) < 0)
        return no_answer(path);
    AUTO_FCLOSE FILE *connection = fdopen(fd, "r");
    if (!connection)
        return error_system(errno, "cannot read from %s", path);
    take_fd(&fd);
    TRY(read_reply(connection, path, body));
    while (stops && fgetc(connection) != EOF)
        continue;
    return NULL;
}
