#include "control/server.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/thread.h"
#include "control/status.h"
#include "control/verbs.h"
#include "stream/unix_socket.h"

#define MAX_CLIENTS 64
#define READ_SIZE 4096
#define ACCEPT_RETRY_US 10000

struct client {
    int fd; /* -1 for a free place */
    struct buffer in, out;
    bool is_leaving; /* nothing more is read from it */
    uint64_t last_heard;
};

struct control_server {
    struct listener listener;
    struct recorder *recorder;
    pthread_t thread;
    bool is_started, has_own_folder;
    char *home; /* the recorder's working folder */
    int stop_fd;
    struct client clients[MAX_CLIENTS];
};

static void dismiss(struct client *client)
{
    auto_close(&client->fd);
    buffer_free(&client->in);
    buffer_free(&client->out);
    client->is_leaving = false;
}

static bool names_a_path(const struct request *request)
{
    vector_each(change, &request->changes)
        if (change->kind == CHANGE_ADD_OUTPUT ||
            (change->kind == CHANGE_ADD_EVENT && strchr(change->text, ':')))
            return true;
    return false;
}

/* This thread has a working folder of its own, so a client's relative paths mean what it meant. */
static struct usp_error *enter_folder(const struct control_server *server,
                                      const struct request *request)
{
    const char *folder = request->folder ?: server->home;
    if (!folder || !names_a_path(request))
        return NULL;
    if (server->has_own_folder)
        return chdir(folder) ? error_system(errno, "the recorder cannot enter %s", folder) : NULL;
    if (server->home && !strcmp(folder, server->home))
        return NULL;
    vector_each(change, &request->changes)
        if (change->kind == CHANGE_ADD_OUTPUT && !strstr(change->text, ":/") &&
            *change->text != '/')
            return error_new(USP_ERROR_USAGE,
                             "this recorder cannot follow relative paths; write %s in full",
                             change->text);
    return NULL;
}

static struct usp_error *carry_out(struct control_server *server, char *line, struct buffer *body)
{
    CLEANUP(request_free) struct request request = {0};
    TRY(request_parse(line, &request));
    TRY(enter_folder(server, &request));
    if (request.changes.count)
        TRY(recorder_apply(server->recorder, request.changes.items, request.changes.count, body));
    if (request.status)
        TRY(recorder_with_status(server->recorder,
                                 request.status == STATUS_AS_JSON ? status_as_json : status_as_text,
                                 body));
    return buffer_check(body);
}

static void reply(struct client *client, struct usp_error *error, struct buffer *body)
{
    if (error)
        buffer_printf(&client->out, "error %d %zu\n%s\n", usp_error_code(error),
                      strlen(usp_error_message(error)) + 1, usp_error_message(error));
    else
        buffer_printf(&client->out, "ok %zu\n%s", body->size, buffer_text(body));
    usp_error_free(error);
}

/* One request at a time, so a client that does not read holds one reply at most. */
static void answer_next(struct control_server *server, struct client *client)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    char *line = (char *)client->in.data, *end = line ? memchr(line, '\n', client->in.size) : NULL;
    if ((end ? (size_t)(end - line) : client->in.size) > MAX_REQUEST_SIZE) {
        reply(client,
              error_new(USP_ERROR_LIMIT, "a request has at most %d bytes", MAX_REQUEST_SIZE),
              &body);
        client->in.size = 0;
        client->is_leaving = true;
    } else if (end) {
        *end = 0;
        reply(client,
              line + strlen(line) < end ? error_new(USP_ERROR_USAGE, "a request is a line of text")
                                        : carry_out(server, line, &body),
              &body);
        buffer_consume(&client->in, end + 1 - line);
    }
}

static bool has_request(const struct client *client)
{
    return client->in.size && memchr(client->in.data, '\n', client->in.size);
}

/* False if the connection is broken. */
static bool receive(struct client *client)
{
    uint8_t *room = buffer_reserve(&client->in, READ_SIZE);
    ssize_t got = room ? recv(client->fd, room, READ_SIZE, 0) : -1;
    client->in.size += MAX(got, 0);
    client->is_leaving = !got;
    client->last_heard = clock_now();
    return room && (got >= 0 || errno == EAGAIN);
}

static bool transmit(struct client *client)
{
    ssize_t sent = send(client->fd, client->out.data, client->out.size, MSG_NOSIGNAL);
    buffer_consume(&client->out, MAX(sent, 0));
    return sent >= 0 || errno == EAGAIN;
}

static void attend(struct control_server *server, struct client *client)
{
    bool is_sound =
        client->out.size || client->is_leaving || has_request(client) || receive(client);
    if (is_sound && !client->out.size)
        answer_next(server, client);
    is_sound = is_sound && !error_discard(buffer_check(&client->out)) &&
               (!client->out.size || transmit(client));
    if (!is_sound || (client->is_leaving && !client->out.size && !has_request(client)))
        dismiss(client);
}

/* When all places are taken, the client that has been silent longest gives way. */
static void admit(struct control_server *server)
{
    int fd = listener_accept(&server->listener);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE)
            usleep(ACCEPT_RETRY_US);
        return;
    }
    struct client *place = server->clients;
    for (struct client *client = place; client < server->clients + MAX_CLIENTS && place->fd >= 0;
         client++)
        if (client->fd < 0 || client->last_heard < place->last_heard)
            place = client;
    dismiss(place);
    place->fd = fd;
    place->last_heard = clock_now();
}

static void *serve(void *argument)
{
    struct control_server *server = argument;
    server->has_own_folder = !unshare(CLONE_FS);
    struct pollfd watched[MAX_CLIENTS + 2] = {[MAX_CLIENTS] = {server->listener.fd, POLLIN},
                                              {server->stop_fd, POLLIN}};
    for (;;) {
        for (size_t i = 0; i < MAX_CLIENTS; i++) {
            const struct client *client = &server->clients[i];
            watched[i] = (struct pollfd){
                client->fd, client->out.size || has_request(client) ? POLLOUT : POLLIN};
        }
        poll(watched, ARRAY_SIZE(watched), -1);
        if (watched[MAX_CLIENTS + 1].revents)
            return NULL;
        for (size_t i = 0; i < MAX_CLIENTS; i++)
            if (watched[i].revents)
                attend(server, &server->clients[i]);
        if (watched[MAX_CLIENTS].revents)
            admit(server);
    }
}

struct usp_error *control_server_new(const char *path, struct control_server **result)
{
    AUTO(control_server) *server = malloc(sizeof(*server));
    TRY_ALLOC(server);
    *server = (struct control_server){NO_LISTENER, .home = getcwd(NULL, 0),
                                      .stop_fd = eventfd(0, EFD_CLOEXEC)};
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        server->clients[i].fd = -1;
    if (server->stop_fd < 0)
        return error_system(errno, "cannot make an eventfd");
    TRY(listener_open(path, &server->listener));
    *result = TAKE(server);
    return NULL;
}

struct usp_error *control_server_start(struct control_server *server, struct recorder *recorder)
{
    server->recorder = recorder;
    TRY(thread_start(&server->thread, "usp-control", serve, server));
    server->is_started = true;
    return NULL;
}

void control_server_stop(struct control_server *server)
{
    if (!server || !server->is_started)
        return;
    eventfd_write(server->stop_fd, 1);
    pthread_join(server->thread, NULL);
    server->is_started = false;
}

void control_server_free(struct control_server *server)
{
    if (!server)
        return;
    control_server_stop(server);
    listener_close(&server->listener);
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        dismiss(&server->clients[i]);
    auto_close(&server->stop_fd);
    free(server->home);
    free(server);
}
