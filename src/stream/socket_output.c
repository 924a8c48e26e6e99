/* unix:PATH. One thread serves every subscriber, and waits for none. */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "stream/feed.h"
#include "stream/requests.h"
#include "stream/unix_socket.h"

#define MAX_SUBSCRIBERS 256
/* Small while recording, so that the last words to a stalled subscriber can be given more room. */
#define SOCKET_BUFFER_SIZE (64 << 10)
#define LAST_SOCKET_BUFFER_SIZE (8 << 20)
/* At the end, a subscriber is given up after a stall, or when all have had their time. */
#define STALL_TIME NS_PER_SECOND
#define FAREWELL_TIME (10 * NS_PER_SECOND)
#define TICK_MS 100
#define MIN_RESTART_INTERVAL (100 * NS_PER_MS)

struct subscriber {
    int fd;
    struct feed feed; /* under the hub's mutex; the rest is the thread's own */
    bool is_broken;   /* likewise */
    struct requests requests;
    bool is_silent; /* it has shut its side */
    struct copy_tally tally;
    struct chunk *sending;
    size_t sent;
    bool has_end;
    uint64_t last_progress;
};

struct socket_output {
    struct output output;
    struct listener listener;
    int wakeup;
    VECTOR(struct subscriber) subscribers; /* only the thread adds and removes */
    uint64_t missed_by_former;
    bool restart_is_wanted;
    uint64_t last_restart;
};

static struct socket_output *self_of(struct output *output)
{
    return CONTAINER_OF(output, struct socket_output, output);
}

static void wake(struct output *output)
{
    eventfd_write(self_of(output)->wakeup, 1);
}

static struct usp_error *offer(struct output *output, struct delivery delivery)
{
    struct socket_output *self = self_of(output);
    vector_each(subscriber, &self->subscribers)
        if (!subscriber->is_broken)
            subscriber->is_broken = error_discard(feed_offer(&subscriber->feed, delivery));
    if (self->subscribers.count)
        wake(output);
    return NULL;
}

static void set_buffer_size(int fd, int size)
{
    if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)))
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
}

static void add_subscriber(struct socket_output *self, int fd)
{
    struct subscriber subscriber = {.fd = fd, .last_progress = clock_now()};
    uint8_t header[SPOOL_FILE_HEADER_SIZE];
    copy_begin(&subscriber.tally, header);
    set_buffer_size(fd, SOCKET_BUFFER_SIZE);
    HOLD(&self->output.core->mutex);
    /* The header tells the subscriber that it has joined. A new socket has room for it. */
    if (self->subscribers.count == MAX_SUBSCRIBERS ||
        error_discard(feed_join(&subscriber.feed, self->output.core)) ||
        send(fd, header, sizeof(header), MSG_NOSIGNAL) != sizeof(header) ||
        !vector_push(&self->subscribers, subscriber)) {
        feed_free(&subscriber.feed);
        close(fd);
    }
}

static void remove_subscriber(struct socket_output *self, struct subscriber *subscriber)
{
    HOLD(&self->output.core->mutex);
    self->missed_by_former += subscriber->feed.gaps.samples;
    feed_free(&subscriber->feed);
    chunk_release(subscriber->sending);
    close(subscriber->fd);
    *subscriber = self->subscribers.items[--self->subscribers.count];
}

/* False if clients are left waiting, as when descriptors have run out. */
static bool accept_subscribers(struct socket_output *self)
{
    for (int i = 0; i < MAX_SUBSCRIBERS; i++) {
        int fd = listener_accept(&self->listener);
        if (fd < 0)
            return errno == EAGAIN;
        add_subscriber(self, fd);
    }
    return false;
}

/* This and the next two give false when the subscriber is done with, for good or ill. */
static bool hear(struct socket_output *self, struct subscriber *subscriber)
{
    uint8_t bytes[MAX_REQUEST_SIZE];
    ssize_t size = recv(subscriber->fd, bytes, sizeof(bytes), 0);
    if (size < 0)
        return errno == EAGAIN;
    subscriber->is_silent = size == 0;
    struct requests *requests = &subscriber->requests;
    if (!requests_read(requests, (struct bytes){bytes, size}))
        return false;
    HOLD(&self->output.core->mutex);
    if (requests->kinds)
        subscriber->feed.kinds &= requests->kinds;
    self->restart_is_wanted |= requests->wants_restart;
    requests->wants_restart = false;
    return true;
}

static bool choose_next_chunk(struct socket_output *self, struct subscriber *subscriber)
{
    HOLD(&self->output.core->mutex);
    subscriber->sent = 0;
    if (subscriber->has_end || subscriber->is_broken ||
        error_discard(feed_take(&subscriber->feed, &subscriber->sending)))
        return false;
    if (subscriber->sending)
        return true;
    if (self->output.ending != ENDING_WHOLE)
        return self->output.ending == ENDING_NOT_YET;
    subscriber->has_end = true;
    return !error_discard(copy_end(&subscriber->tally, &subscriber->sending));
}

static bool send_what_fits(struct socket_output *self, struct subscriber *subscriber)
{
    for (;;) {
        if (!subscriber->sending && !choose_next_chunk(self, subscriber))
            return false;
        const struct chunk *chunk = subscriber->sending;
        if (!chunk)
            return true;
        ssize_t size = send(subscriber->fd, chunk->bytes + subscriber->sent,
                            chunk->size - subscriber->sent, MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN;
        self->output.written += size;
        subscriber->sent += size;
        subscriber->last_progress = clock_now();
        if (subscriber->sent < chunk->size)
            return true;
        copy_count(&subscriber->tally, chunk);
        chunk_release(TAKE(subscriber->sending));
    }
}

/* Waits for anything to happen, then does what can be done. */
static struct usp_error *serve(struct socket_output *self, int listener, int timeout_ms)
{
    struct pollfd watched[MAX_SUBSCRIBERS + 2];
    size_t count = self->subscribers.count;
    for (size_t i = 0; i < count; i++) {
        const struct subscriber *subscriber = &self->subscribers.items[i];
        short events = (subscriber->is_silent ? 0 : POLLIN) | (subscriber->sending ? POLLOUT : 0);
        watched[i] = (struct pollfd){.fd = subscriber->fd, .events = events};
    }
    watched[count] = (struct pollfd){.fd = self->wakeup, .events = POLLIN};
    watched[count + 1] = (struct pollfd){.fd = listener, .events = POLLIN};
    if (poll(watched, count + 2, timeout_ms) < 0 && errno != EINTR)
        return error_system(errno, "cannot wait for subscribers");
    eventfd_t ignored;
    eventfd_read(self->wakeup, &ignored);
    /* Backwards, as a removal moves the last one. */
    for (size_t i = count; i--;) {
        struct subscriber *subscriber = &self->subscribers.items[i];
        short events = watched[i].revents;
        if ((events & (POLLHUP | POLLERR)) || ((events & POLLIN) && !hear(self, subscriber)) ||
            !send_what_fits(self, subscriber))
            remove_subscriber(self, subscriber);
    }
    return NULL;
}

static bool shed_backlog(struct socket_output *self, struct subscriber *subscriber)
{
    HOLD(&self->output.core->mutex);
    return !error_discard(feed_shed(&subscriber->feed));
}

/* Leaves the count of what it missed and the end chunk in the socket, for when it wakes. */
static void give_up_on(struct socket_output *self, struct subscriber *subscriber)
{
    set_buffer_size(subscriber->fd, LAST_SOCKET_BUFFER_SIZE);
    if (shed_backlog(self, subscriber))
        send_what_fits(self, subscriber);
    remove_subscriber(self, subscriber);
}

static struct usp_error *see_subscribers_off(struct socket_output *self)
{
    uint64_t start = clock_now();
    wake(&self->output);
    while (self->subscribers.count) {
        TRY(serve(self, -1, TICK_MS));
        uint64_t now = clock_now();
        for (size_t i = self->subscribers.count; i--;) {
            struct subscriber *subscriber = &self->subscribers.items[i];
            if (now - MAX(subscriber->last_progress, start) > STALL_TIME ||
                now - start > FAREWELL_TIME)
                give_up_on(self, subscriber);
        }
    }
    return NULL;
}

/* Short segments compress badly in every copy, so requests for new ones are spaced out. */
static void grant_restart(struct socket_output *self)
{
    if (!self->restart_is_wanted || clock_now() - self->last_restart < MIN_RESTART_INTERVAL)
        return;
    HOLD(&self->output.core->mutex);
    hub_core_restart(self->output.core);
    self->last_restart = clock_now();
    self->restart_is_wanted = false;
}

static bool is_ending(struct output *output)
{
    HOLD(&output->core->mutex);
    return output->ending != ENDING_NOT_YET;
}

static struct usp_error *serve_until_end(struct socket_output *self)
{
    while (!is_ending(&self->output)) {
        size_t count = self->subscribers.count;
        bool is_clear = accept_subscribers(self);
        if (self->subscribers.count > count)
            wake(&self->output);
        TRY(serve(self, is_clear ? self->listener.fd : -1,
                  is_clear && !self->restart_is_wanted ? -1 : TICK_MS));
        grant_restart(self);
    }
    accept_subscribers(self);
    listener_close(&self->listener);
    return see_subscribers_off(self);
}

static void hang_up(struct socket_output *self)
{
    listener_close(&self->listener);
    while (self->subscribers.count)
        remove_subscriber(self, vector_last(&self->subscribers));
}

static struct usp_error *run(struct output *output)
{
    struct usp_error *error = serve_until_end(self_of(output));
    hang_up(self_of(output));
    return error;
}

/* Those who connected early must not race with the first samples. */
static struct usp_error *commit(struct output *output)
{
    accept_subscribers(self_of(output));
    wake(output);
    return NULL;
}

static void describe(struct output *output, struct destination_status *status)
{
    const struct socket_output *self = self_of(output);
    status->state = "listening";
    status->subscribers = self->subscribers.count;
    status->missed = self->missed_by_former;
    vector_each(subscriber, &self->subscribers) {
        status->backlog = MAX(status->backlog, subscriber->feed.queue.size);
        status->missed += subscriber->feed.gaps.samples;
    }
}

static void destroy(struct output *output)
{
    struct socket_output *self = self_of(output);
    hang_up(self);
    vector_free(&self->subscribers);
    auto_close(&self->wakeup);
    free(self);
}

struct usp_error *socket_output_new(const char *path, struct output **output)
{
    static const struct output_type type = {
        .commit = commit,
        .run = run,
        .destroy = destroy,
        .offer = offer,
        .describe = describe,
        .wake = wake,
    };
    struct socket_output *self = malloc(sizeof(*self));
    TRY_ALLOC(self);
    *self = (struct socket_output){
        .output.type = &type,
        .listener = NO_LISTENER,
        .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    *output = &self->output;
    if (self->wakeup < 0)
        return error_system(errno, "cannot listen at %s", path);
    TRY(listener_open(path, &self->listener));
    TRY_ALLOC(self->output.identity = place_identity(&self->listener.place));
    return NULL;
}
