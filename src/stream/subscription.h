/* Follows a live recording: unix:PATH, nats://HOST/SUBJECT, "-" or a file. For one thread. */
#pragma once

#include "spool/parser.h"
#include "stream/hub.h"
#include "stream/kinds.h"

/* When a subscription to NATS ends. */
enum subscription_end {
    UNTIL_ENDED, /* every recorder that it has met has ended */
    UNTIL_NOW,   /* it has all that the server has */
    UNTIL_STOPPED,
};

/* What it points to outlives the subscription. */
struct subscription_options {
    kind_set kinds;     /* 0 for all */
    uint64_t wait_time; /* for a socket to appear, in ns */
    const struct observer *observer;
    /* For NATS. */
    struct nats_access nats;
    const char *const *hosts; /* none for all */
    size_t host_count;
    uint64_t since; /* ns since 1970; 0 for now */
    enum subscription_end until;
};

struct subscription {
    const struct subscription_type *type;
    bool has_ended;       /* no more chunks will come */
    struct damage damage; /* so far */
};

struct subscription_type {
    struct usp_error *(*next)(struct subscription *subscription, uint64_t deadline,
                              struct chunk **chunk);
    void (*restart)(struct subscription *subscription); /* may be NULL */
    void (*destroy)(struct subscription *subscription);
};

/* Returns once it has joined. `*subscription` is to be freed even after a failure. */
MUST_USE struct usp_error *subscription_open(const char *source,
                                             const struct subscription_options *options,
                                             struct subscription **subscription);
void subscription_free(struct subscription *subscription);
DEFINE_AUTO(subscription, subscription_free)

/* The next chunk, for the caller to release; NULL at the deadline, on a signal and at the end. */
MUST_USE struct usp_error *subscription_next(struct subscription *subscription, uint64_t deadline,
                                             struct chunk **chunk);
/* Asks the recorder to start new segments, if it can be asked. */
void subscription_restart(struct subscription *subscription);

/* The two kinds that subscription_open chooses from. */
MUST_USE struct usp_error *pipe_subscription_open(const char *source,
                                                  const struct subscription_options *options,
                                                  struct subscription **subscription);
MUST_USE struct usp_error *nats_subscription_open(const char *url,
                                                  const struct subscription_options *options,
                                                  struct subscription **subscription);
