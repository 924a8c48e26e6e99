/* Follows a JetStream stream. After any failure it reconnects and goes on where it was. */
#ifdef HAVE_NATS
#include "base/clock.h"
#include "stream/assembler.h"
#include "stream/nats_reader.h"
#include "stream/subscription.h"

#define RETRY_INTERVAL (250 * NS_PER_MS)
#define MAX_WAIT_MS 1000

struct nats_subscription {
    struct subscription subscription;
    struct subscription_options options;
    struct nats_link link;
    struct nats_reader reader;
    struct stream_position position; /* its time is that of the latest message, once there is one */
    struct assembler assembler;
    uint64_t next_try; /* 0 unless there is an outage */
    bool has_met_a_stranger;
};

static struct nats_subscription *self_of(struct subscription *subscription)
{
    return CONTAINER_OF(subscription, struct nats_subscription, subscription);
}

static struct usp_error *start_reading(struct nats_subscription *self)
{
    struct stream_position *position = &self->position;
    struct stream_state state;
    TRY(nats_link_connect(&self->link));
    TRY(nats_stream_state(&self->link, &state));
    if (!position->sequence && !position->time)
        position->sequence = state.last_sequence + 1;
    /* A server that has lost its store numbers from 1 again. */
    bool was_reset = position->sequence > state.last_sequence + 1 ||
                     (position->time && position->time < state.first_time);
    if (was_reset)
        position->sequence = 1;
    struct host_token host = {"*"};
    if (self->options.host_count == 1)
        host = host_token_of(self->options.hosts[0]);
    return nats_reader_open(&self->reader, &self->link, host.text, *position);
}

static bool follows_host(const struct nats_subscription *self, const char *token)
{
    for (size_t i = 0; i < self->options.host_count; i++)
        if (!strcmp(host_token_of(self->options.hosts[i]).text, token))
            return true;
    return !self->options.host_count;
}

/* Anyone may publish on the subject, so a message that makes no sense is passed over. */
static struct usp_error *read_envelope(struct nats_subscription *self,
                                       const struct nats_message *message,
                                       struct envelope *envelope, bool *is_sound)
{
    AUTO(usp_error) *error = envelope_parse(message->envelope, envelope);
    *is_sound = !error;
    if (usp_error_code(error) == USP_ERROR_MEMORY)
        return TAKE(error);
    if (error && !self->has_met_a_stranger)
        observer_notice(self->options.observer,
                        "ignoring a message of the host %s, and all like "
                        "it: %s",
                        message->host.text, usp_error_message(error));
    self->has_met_a_stranger |= !*is_sound;
    return NULL;
}

static struct usp_error *read_history(struct nats_subscription *self,
                                      const struct nats_message *met, const struct envelope *wanted)
{
    CLEANUP(nats_reader_close) struct nats_reader reader = {0};
    struct stream_position start = {.sequence = MAX(wanted->start, 1)};
    if (start.sequence >= met->sequence)
        return NULL;
    TRY(nats_reader_open(&reader, &self->link, host_token_of(met->host.text).text, start));
    while (!reader.is_caught_up) {
        struct nats_message message;
        TRY(nats_reader_next(&reader, NATS_TIMEOUT_MS, &message));
        if (!message.sequence)
            return error_new(USP_ERROR_SYSTEM, "the server stopped sending");
        if (message.sequence >= met->sequence)
            break;
        struct envelope envelope;
        bool is_sound;
        TRY(read_envelope(self, &message, &envelope, &is_sound));
        if (is_sound && envelope.publisher == wanted->publisher)
            TRY(assembler_add(&self->assembler, &envelope, message.body, true));
    }
    return NULL;
}

static struct usp_error *read_message(struct nats_subscription *self, uint64_t time_left)
{
    if (!self->reader.subscription)
        TRY(start_reading(self));
    if (self->next_try)
        observer_notice(self->options.observer, "following %s again", self->link.name);
    self->next_try = 0;
    struct nats_message message;
    TRY(nats_reader_next(&self->reader, MIN(time_left / NS_PER_MS + 1, MAX_WAIT_MS), &message));
    if (!message.sequence)
        return NULL;
    struct envelope envelope;
    bool is_wanted = false;
    if (follows_host(self, message.host.text))
        TRY(read_envelope(self, &message, &envelope, &is_wanted));
    if (is_wanted && assembler_needs_history(&self->assembler, &envelope))
        TRY(read_history(self, &message, &envelope));
    if (is_wanted)
        TRY(assembler_add(&self->assembler, &envelope, message.body, false));
    self->position = (struct stream_position){message.sequence + 1, message.time};
    return NULL;
}

static void hang_up(struct nats_subscription *self)
{
    nats_reader_close(&self->reader);
    nats_link_disconnect(&self->link);
}

static bool is_done(const struct nats_subscription *self)
{
    if (!self->reader.subscription || !self->reader.is_caught_up)
        return false;
    if (self->options.until == UNTIL_ENDED)
        return self->assembler.has_seen_an_end && !self->assembler.publishers.count;
    return self->options.until == UNTIL_NOW;
}

static struct usp_error *advance(struct nats_subscription *self, uint64_t deadline)
{
    uint64_t now = clock_now();
    if (now < self->next_try) {
        struct timespec until = timespec_of(MIN(self->next_try, deadline));
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        return NULL;
    }
    AUTO(usp_error) *error = read_message(self, deadline > now ? deadline - now : 0);
    if (!error || usp_error_code(error) == USP_ERROR_MEMORY)
        return TAKE(error);
    if (!self->next_try)
        observer_notice(self->options.observer, "lost %s, and will keep trying: %s",
                        self->link.name, usp_error_message(error));
    hang_up(self);
    self->next_try = clock_now() + RETRY_INTERVAL;
    return NULL;
}

static struct usp_error *next(struct subscription *subscription, uint64_t deadline,
                              struct chunk **chunk)
{
    struct nats_subscription *self = self_of(subscription);
    struct backlog *ready = &self->assembler.ready;
    while (!ready->first && !(subscription->has_ended = is_done(self))) {
        TRY(advance(self, deadline));
        if (clock_now() >= deadline)
            break;
    }
    if (ready->first)
        *chunk = backlog_pop(ready).delivery.chunk;
    return NULL;
}

static void destroy(struct subscription *subscription)
{
    struct nats_subscription *self = self_of(subscription);
    hang_up(self);
    nats_link_close(&self->link);
    assembler_free(&self->assembler);
    free(self);
}

struct usp_error *nats_subscription_open(const char *url,
                                         const struct subscription_options *options,
                                         struct subscription **subscription)
{
    static const struct subscription_type type = {.next = next, .destroy = destroy};
    struct nats_subscription *self = malloc(sizeof(*self));
    TRY_ALLOC(self);
    *self = (struct nats_subscription){
        .subscription.type = &type,
        .options = *options,
        .position.time = options->since,
        .assembler.kinds = options->kinds,
    };
    *subscription = &self->subscription;
    TRY(nats_link_open(&self->link, url, &self->options.nats));
    struct usp_error *error = start_reading(self);
    return error ? error_wrap(error, "cannot follow %s", self->link.name) : NULL;
}

#endif
