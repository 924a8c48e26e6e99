/* Reads stored messages in order through a consumer of its own, which the server then forgets. */
#pragma once

#include "stream/nats_link.h"

/* A place in a stream. */
struct stream_position {
    uint64_t sequence; /* of the next message; if 0, `time` tells */
    uint64_t time;     /* ns since 1970, by the server's clock */
};

struct nats_message {
    uint64_t sequence, time;
    struct host_token host;
    const char *envelope; /* "" if it has none */
    struct bytes body;
};

/* Zeroed means closed. */
struct nats_reader {
    const struct nats_link *link;
    natsSubscription *subscription;
    natsMsg *current;
    uint64_t delivered;
    bool is_caught_up; /* the server had nothing more when it sent the latest message */
};

struct stream_state {
    uint64_t first_time; /* 0 if it is empty */
    uint64_t last_sequence;
};

MUST_USE struct usp_error *nats_stream_state(const struct nats_link *link,
                                             struct stream_state *state);

/* `host` may be "*". */
MUST_USE struct usp_error *nats_reader_open(struct nats_reader *reader,
                                            const struct nats_link *link, const char *host,
                                            struct stream_position from);
/* The message lasts until the next call. Its sequence is 0 if none came in time. */
MUST_USE struct usp_error *nats_reader_next(struct nats_reader *reader, int64_t timeout_ms,
                                            struct nats_message *message);
void nats_reader_close(struct nats_reader *reader);
