/* Where a caller wants a recording: what -o names, or a callback. */
#pragma once

#include <pthread.h>

#include "stream/hub.h"

struct callback {
    usp_write_function *write;
    void *context;
    int failure; /* an errno value; what follows a hole would be of no use */
};

/* Fits outlet.write. */
MUST_USE struct usp_error *callback_write(void *callback, const void *data, size_t size);
MUST_USE struct usp_error *check_one_destination(const char *output, usp_write_function *write);

/* Nothing is replaced or written until the first chunk comes, or destination_begin. */
struct destination {
    struct chunk_sink sink;
    struct hub *hub; /* or NULL */
    struct callback callback;
    pthread_mutex_t mutex;
    bool has_begun;
    struct copy_tally tally;
};

/* `destination` starts zeroed, and is freed even after a failure. The observer outlives it. */
MUST_USE struct usp_error *destination_open(struct destination *destination, const char *output,
                                            struct callback callback,
                                            const struct observer *observer);
MUST_USE struct usp_error *destination_begin(struct destination *destination);
MUST_USE struct usp_error *destination_end(struct destination *destination);
void destination_free(struct destination *destination);
