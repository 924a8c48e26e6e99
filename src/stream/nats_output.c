/*
 * nats://HOST/SUBJECT. One message is in flight at a time and is sent until it is acknowledged, so
 * the stream has them in order. All that gathers meanwhile goes into the next parcels.
 */
#ifdef HAVE_NATS
#include <errno.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "stream/feed.h"
#include "stream/nats_link.h"

/* Subscribers cannot ask for new segments, which they need in order to join and to rotate. */
#define RESTART_INTERVAL (10 * NS_PER_SECOND)
/* Definitions are repeated so that they outlast the stream's limits, and newcomers read little. */
#define REPEAT_INTERVAL (3600 * NS_PER_SECOND)
#define MIN_REPEAT_DISTANCE (16 << 20)
#define FIRST_RETRY_DELAY (100 * NS_PER_MS)
#define LAST_RETRY_DELAY (2 * NS_PER_SECOND)
/* How long an outage may hold up the end of the recording. */
#define FAREWELL_TIME (10 * NS_PER_SECOND)
#define MIN_BODY_SIZE 256

struct nats_output {
    struct output output;
    struct feed feed;
    bool is_retrying;
    uint64_t offered_samples;

    /* The thread's own. */
    struct nats_link link;
    struct host_token host;
    struct envelope envelope; /* of the next message */
    size_t body_limit;
    uint64_t last_sequence, last_restart;
    struct {
        uint64_t time, written; /* at the latest repeat of the definitions */
        uint64_t start;         /* becomes the envelope's once the segments of then have ended */
    } repeat;
};

static struct nats_output *self_of(struct output *output)
{
    return CONTAINER_OF(output, struct nats_output, output);
}

static struct usp_error *join(struct output *output)
{
    return feed_join(&self_of(output)->feed, output->core);
}

static struct usp_error *offer(struct output *output, struct delivery delivery)
{
    struct nats_output *self = self_of(output);
    if (delivery.birth >= self->feed.joined && chunk_has_samples(delivery.chunk->header.kind))
        self->offered_samples += delivery.chunk->header.count;
    return feed_offer(&self->feed, delivery);
}

static void set_retrying(struct nats_output *self, const struct usp_error *cause)
{
    const struct observer *observer = self->output.core->options.observer;
    HOLD(&self->output.core->mutex);
    if (cause && !self->is_retrying)
        observer_notice(observer, "cannot publish to %s, and will keep trying: %s", self->link.name,
                        usp_error_message(cause));
    else if (!cause && self->is_retrying)
        observer_notice(observer, "publishing to %s again", self->link.name);
    self->is_retrying = cause != NULL;
}

static struct usp_error *give_up(struct nats_output *self, const struct usp_error *cause)
{
    uint64_t missing = self->offered_samples;
    for (unsigned kind = 0; kind < CHUNK_END; kind++)
        missing -= chunk_has_samples(kind) ? self->envelope.before[kind] : 0;
    return error_wrap(error_copy(cause), "%s lacks %s samples and the end of the recording",
                      self->link.name, format_count(missing).text);
}

/* Waits before the next try. `*deadline` is set when the end of the recording is first seen. */
static struct usp_error *back_off(struct nats_output *self, const struct usp_error *cause,
                                  uint64_t delay, uint64_t *deadline)
{
    struct hub_core *core = self->output.core;
    HOLD(&core->mutex);
    uint64_t now = clock_now();
    if (self->output.ending == ENDING_CUT_SHORT || now >= *deadline)
        return give_up(self, cause);
    if (self->output.ending == ENDING_WHOLE)
        *deadline = MIN(*deadline, now + FAREWELL_TIME);
    while (condition_wait_until(&core->changed, &core->mutex, MIN(now + delay, *deadline)))
        continue;
    return NULL;
}

/* Sends the start of `body`, and sets its size to what was sent. */
static struct usp_error *publish(struct nats_output *self, const char *stream, struct bytes *body)
{
    uint64_t deadline = NO_DEADLINE;
    for (uint64_t delay = FIRST_RETRY_DELAY;; delay = MIN(2 * delay, LAST_RETRY_DELAY)) {
        body->size = MIN(body->size, self->body_limit);
        AUTO(usp_error) *error = nats_link_connect(&self->link);
        if (!error)
            error = nats_link_publish(&self->link, self->host.text, stream, &self->envelope, *body,
                                      &self->last_sequence);
        if (usp_error_code(error) == USP_ERROR_LIMIT && body->size > MIN_BODY_SIZE) {
            self->body_limit = body->size / 2;
            continue;
        }
        set_retrying(self, error);
        if (!error)
            break;
        nats_link_disconnect(&self->link);
        TRY(back_off(self, error, delay, &deadline));
    }
    if (self->envelope.number++ == 1)
        self->envelope.start = self->repeat.start = self->last_sequence;
    self->output.written += body->size;
    return NULL;
}

static struct usp_error *publish_parcel(struct nats_output *self, const struct backlog *batch,
                                        unsigned kind)
{
    CLEANUP(buffer_free) struct buffer parcel = {0};
    uint64_t records = 0;
    for (const struct backlog_entry *entry = batch->first; entry; entry = entry->next) {
        const struct chunk *chunk = entry->delivery.chunk;
        if (chunk->header.kind == kind) {
            buffer_put(&parcel, chunk->bytes, chunk->size);
            records += chunk->header.count;
        }
    }
    TRY(buffer_check(&parcel));
    struct envelope *envelope = &self->envelope;
    const char *stream = chunk_kind_name(kind) ? chunk_kind_name(kind) : "other";
    envelope->total = parcel.size;
    for (envelope->offset = 0; envelope->offset < parcel.size;) {
        struct bytes body = {parcel.data + envelope->offset, parcel.size - envelope->offset};
        TRY(publish(self, stream, &body));
        envelope->offset += body.size;
    }
    envelope->offset = envelope->total = 0;
    if (kind < CHUNK_END)
        envelope->before[kind] += records;
    return NULL;
}

static bool repeat_is_due(const struct nats_output *self, uint64_t now)
{
    uint64_t distance = self->output.written - self->repeat.written;
    return self->envelope.start == self->repeat.start &&
           (now - self->repeat.time >= REPEAT_INTERVAL ||
            distance >= MAX(MIN_REPEAT_DISTANCE, 8 * self->output.core->definitions_size));
}

static struct usp_error *keep_joinable(struct nats_output *self)
{
    struct hub_core *core = self->output.core;
    uint64_t now = clock_now();
    if (now - self->last_restart >= RESTART_INTERVAL) {
        hub_core_restart(core);
        self->last_restart = now;
    }
    if (now - self->repeat.time >= 2 * RESTART_INTERVAL && !self->feed.queue.first)
        self->envelope.start = self->repeat.start;
    if (self->output.ending != ENDING_NOT_YET || !repeat_is_due(self, now))
        return NULL;
    self->repeat = (typeof(self->repeat)){now, self->output.written, self->last_sequence};
    return hub_core_replay(core, core->definitions.count, &self->feed.queue);
}

/* Waits for chunks; the batch stays empty only at the end. */
static struct usp_error *take_batch(struct nats_output *self, struct backlog *batch,
                                    enum ending *ending)
{
    struct hub_core *core = self->output.core;
    HOLD(&core->mutex);
    for (size_t size = 0; size < PARCEL_TARGET_SIZE;) {
        if (!size)
            TRY(keep_joinable(self));
        AUTO(chunk) *chunk = NULL;
        TRY(feed_take(&self->feed, &chunk));
        *ending = self->output.ending;
        if (chunk) {
            TRY(backlog_push_chunk(batch, chunk));
            size += chunk->size;
        } else if (size || *ending != ENDING_NOT_YET) {
            break;
        } else {
            condition_wait_until(&core->changed, &core->mutex,
                                 self->last_restart + RESTART_INTERVAL);
        }
    }
    return NULL;
}

static struct usp_error *run(struct output *output)
{
    struct nats_output *self = self_of(output);
    enum ending ending = ENDING_NOT_YET;
    for (;;) {
        CLEANUP(backlog_free) struct backlog batch = {0};
        TRY(take_batch(self, &batch, &ending));
        if (!batch.first)
            break;
        /* Definitions have the lowest numbers, so they stay ahead of the samples that use them. */
        for (unsigned kind = 0; kind <= UINT8_MAX; kind++)
            TRY(publish_parcel(self, &batch, kind));
    }
    if (ending != ENDING_WHOLE)
        return NULL;
    self->envelope.is_end = 1;
    return publish(self, chunk_kind_name(CHUNK_END), &(struct bytes){0});
}

static void describe(struct output *output, struct destination_status *status)
{
    const struct nats_output *self = self_of(output);
    status->state = self->is_retrying ? "retrying" : "publishing";
    status->backlog = self->feed.queue.size;
    status->missed = self->feed.gaps.samples;
}

static void destroy(struct output *output)
{
    struct nats_output *self = self_of(output);
    nats_link_close(&self->link);
    feed_free(&self->feed);
    free(self);
}

struct usp_error *nats_output_new(const char *url, const struct hub_options *options,
                                  struct output **output)
{
    static const struct output_type type = {
        .run = run,
        .destroy = destroy,
        .join = join,
        .offer = offer,
        .describe = describe,
    };
    struct nats_output *self = malloc(sizeof(*self));
    TRY_ALLOC(self);
    *self = (struct nats_output){
        .output.type = &type,
        .envelope.number = 1,
        .last_restart = clock_now(),
        .repeat.time = clock_now(),
    };
    *output = &self->output;
    struct utsname machine;
    if (uname(&machine) || getentropy(&self->envelope.publisher, sizeof(self->envelope.publisher)))
        return error_system(errno, "cannot name this publisher");
    self->host = host_token_of(options->host ? options->host : machine.nodename);
    TRY(nats_link_open(&self->link, url, &options->nats));
    self->body_limit = nats_link_body_limit(&self->link);
    return NULL;
}

#endif
