/* What the hub and each kind of destination know of one another. */
#pragma once

#include "base/buffer.h"
#include "base/thread.h"
#include "stream/backlog.h"
#include "stream/hub.h"
#include "stream/place.h"

/* One mutex guards this and every output. Nobody holds it while reading or writing. */
struct hub_core {
    struct chunk_sink sink;
    struct hub_options options;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool never_waits;
    uint64_t next_number;               /* see delivery.birth */
    VECTOR(struct chunk *) definitions; /* only grows */
    uint64_t definitions_size;
    uint64_t unsettled; /* the latest rotation that waits for the producer, or 0 */
    struct buffer dump_paths;
    struct usp_error *dump_failure;
};

/* Asks the writers for new segments, and returns the first birth that those can have. */
static inline uint64_t hub_core_restart(struct hub_core *core)
{
    core->sink.restarts_wanted++;
    return ++core->next_number;
}

/* Queues the first `count` definitions. */
MUST_USE struct usp_error *hub_core_replay(const struct hub_core *core, size_t count,
                                           struct backlog *backlog);

enum ending {
    ENDING_NOT_YET,
    ENDING_WHOLE,
    ENDING_CUT_SHORT, /* write what there is, but no end chunk */
};

struct output {
    const struct output_type *type;
    struct hub_core *core;
    const char *name;
    char *identity; /* equal for two spellings of one destination; or NULL */
    enum ending ending;
    bool is_full; /* the hub waits before it offers more */
    bool is_busy; /* hub_drain waits */
    bool dump_is_wanted;
    _Atomic uint64_t written;
};

struct output_type {
    /* These are called without the mutex. `commit` may be NULL. */
    struct usp_error *(*commit)(struct output *output);
    /* The output's own thread: returns once it has acted on `ending`, or has failed for good. */
    struct usp_error *(*run)(struct output *output);
    void (*destroy)(struct output *output);

    /* These are called with it. All but `offer` and `describe` may be NULL. */
    struct usp_error *(*join)(struct output *output); /* before the first offer */
    struct usp_error *(*offer)(struct output *output, struct delivery delivery);
    void (*describe)(struct output *output, struct destination_status *status);
    void (*wake)(struct output *output); /* for a thread that does not wait on `changed` */
    struct usp_error *(*rotate)(struct output *output);
    struct usp_error *(*settle)(struct output *output, uint64_t ticket);
    bool can_dump;
};

/* Each sets `*output` as soon as there is something to destroy, even if it then fails. */

/* Takes the place over. */
MUST_USE struct usp_error *file_output_new(struct place *place, const struct hub_options *options,
                                           struct output **output);
/* Takes the descriptor over: a pipe, a device, or a file that someone else opened. */
MUST_USE struct usp_error *pipe_output_new(int *fd, struct output **output);
/* Takes the place over. */
MUST_USE struct usp_error *flight_output_new(struct place *place, const struct hub_options *options,
                                             struct output **output);
MUST_USE struct usp_error *socket_output_new(const char *path, struct output **output);
MUST_USE struct usp_error *nats_output_new(const char *url, const struct hub_options *options,
                                           struct output **output);

/* Chooses among those by the destination's spelling. Only if `may_wait` does a FIFO block. */
MUST_USE struct usp_error *output_new(const char *destination, const struct hub_options *options,
                                      bool may_wait, struct output **output);
