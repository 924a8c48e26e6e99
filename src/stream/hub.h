/* Fans the chunks of a recording out to any number of destinations. Any thread may call it. */
#pragma once

#include "base/observer.h"
#include "base/vector.h"
#include "spool/chunk.h"

struct hub;

/* How to reach a NATS server. Each may be NULL. */
struct nats_access {
    const char *credentials;       /* a .creds file */
    const char *authority;         /* certificates to trust; implies TLS */
    const char *certificate, *key; /* the client's own; imply TLS */
    bool tls;
};

/* Zero means none, or the default. The strings and the observer outlive the hub. */
struct hub_options {
    uint64_t rotate_size, rotate_time; /* bytes; ns */
    uint64_t keep;                     /* how many files of a rotation, or dumps, stay */
    uint64_t flight_time;              /* ns; files get only this much, at a dump and at the end */
    uint64_t backlog_size;             /* what a copy that nobody waits for may fall behind by */
    struct nats_access nats;
    const char *host;                /* in NATS subjects; the machine's name by default */
    const struct observer *observer; /* hears of failures that leave other destinations going */
};

MUST_USE struct usp_error *hub_new(const struct hub_options *options, struct hub **hub);
/* Aborts what is prepared. Implies hub_close_unfinished, unless the hub is closed. */
void hub_free(struct hub *hub);
DEFINE_AUTO(hub, hub_free)

/*
 * `put` waits while a file or pipe is behind, and never for a subscriber or NATS. It fails only
 * once every destination has. It may be used before the first commit: chunks wait in memory.
 */
struct chunk_sink *hub_sink(struct hub *hub);
/* From now on, a file or pipe falls behind alone, as a subscriber does. */
void hub_never_wait(struct hub *hub);

/*
 * Changes of destinations come in batches, one batch at a time: prepare each, then commit or abort.
 * A destination is a path, "-", "unix:PATH" or "nats://HOST/SUBJECT". Preparing finds what can go
 * wrong and touches no recording; the commit turns an existing file into NAME.old.
 */
MUST_USE struct usp_error *hub_prepare(struct hub *hub, const char *destination);
/* The copy ends with what was put before the commit, so flush samples and names first. */
MUST_USE struct usp_error *hub_prepare_removal(struct hub *hub, const char *destination);
/* Fails only if the system changed since preparing; the rest of the batch is then aborted. */
MUST_USE struct usp_error *hub_commit(struct hub *hub);
void hub_abort(struct hub *hub);

/*
 * A rotated file stays open for the samples that writers still hold and for their names. A
 * producer ends that wait by polling, about as often as it flushes:
 *
 *     uint64_t ticket = hub_unsettled(hub);
 *     if (ticket) {
 *         (flush every writer, wait for the symbolizer, flush the source)
 *         hub_settle(hub, ticket);
 *     }
 *
 * Otherwise the file is finished once it has had no samples for 15 seconds.
 */
uint64_t hub_unsettled(struct hub *hub);
void hub_settle(struct hub *hub, uint64_t ticket);

/* Starts the next file now, whether or not the options ask for rotation. */
MUST_USE struct usp_error *hub_rotate(struct hub *hub);
/*
 * Writes what the flight recorder holds to NAME.TIME, and returns when that is done; flush samples
 * and names first. `*paths` gets the names, separated by ", ", for the caller to free.
 */
MUST_USE struct usp_error *hub_dump(struct hub *hub, char **paths);
/* Waits until files have caught up with all calls so far; false if the deadline came first. */
bool hub_drain(struct hub *hub, uint64_t deadline);
/*
 * For polling: the name of a destination that has had data and taken none over the calls of the
 * last `patience` ns, for the caller to free; or NULL.
 */
char *hub_find_stalled(struct hub *hub, uint64_t patience);

struct destination_status {
    char *name;
    char *failure; /* why it has stopped for good, or NULL */
    /* "writing", "holding" (flight recorder), "listening", "publishing", "retrying" or "failed" */
    const char *state;
    bool is_file;         /* a regular file, which readers can open by `name` */
    uint64_t size;        /* bytes written or sent, over all its files or subscribers */
    uint64_t backlog;     /* bytes that wait in memory */
    uint64_t missed;      /* samples that became gaps */
    uint64_t files;       /* started so far */
    uint64_t subscribers; /* connected now */
};

struct hub_status {
    uint64_t size;    /* of one whole copy of all that was put */
    uint64_t samples; /* in those chunks */
    VECTOR(struct destination_status) destinations;
};

/* Also works after hub_close. */
MUST_USE struct usp_error *hub_get_status(struct hub *hub, struct hub_status *status);
void hub_status_free(struct hub_status *status);
/* hub_status.size alone. */
uint64_t hub_size(struct hub *hub);
/* True once there are destinations and all have failed: hub_close then says why. */
bool hub_has_failed(struct hub *hub);
/* Prepared destinations count too. */
bool hub_has_several(struct hub *hub);

/* Ends every copy and waits for it. Returns the first failure of a destination, however old. */
MUST_USE struct usp_error *hub_close(struct hub *hub);
/* Likewise, but the copies get no end chunk, so that readers see that they broke off. */
MUST_USE struct usp_error *hub_close_unfinished(struct hub *hub);
