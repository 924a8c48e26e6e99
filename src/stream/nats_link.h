/* A connection to JetStream for one nats:// address. Its user reconnects it after any failure. */
#pragma once

#include "stream/envelope.h"
#include "stream/hub.h"
#include "stream/nats_library.h"

#define NATS_TIMEOUT_MS 5000
#define MAX_HOST_SIZE 128

struct nats_link {
    char *server; /* the URL without the subject */
    char *name;   /* the whole address without secrets */
    const char *subject;
    const struct nats_access *access;
    natsConnection *connection; /* NULL while disconnected */
    jsCtx *jetstream;
    char stream[256]; /* that stores the subject */
};

/* One token of a subject. */
struct host_token {
    char text[MAX_HOST_SIZE];
};

struct host_token host_token_of(const char *host);

/* Checks the address and connects. `link` starts zeroed, and is closed even after a failure. */
MUST_USE struct usp_error *nats_link_open(struct nats_link *link, const char *url,
                                          const struct nats_access *access);
/* Connects unless it is connected, and creates the stream if none stores the subject. */
MUST_USE struct usp_error *nats_link_connect(struct nats_link *link);
void nats_link_disconnect(struct nats_link *link);
void nats_link_close(struct nats_link *link);

/* The largest body that the connected server takes. */
size_t nats_link_body_limit(const struct nats_link *link);
/* Returns once the server has stored it, at `*sequence`. USP_ERROR_LIMIT if it is too large. */
MUST_USE struct usp_error *nats_link_publish(struct nats_link *link, const char *host,
                                             const char *stream, const struct envelope *envelope,
                                             struct bytes body, uint64_t *sequence);
