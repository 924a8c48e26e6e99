/* Says when a destination takes no data, and lets a signal end a recorder that waits for it. */
#pragma once

#include <stdatomic.h>

#include "base/thread.h"
#include "stream/hub.h"

struct stall_watch {
    struct hub *hub;
    const atomic_uint *stop_signals; /* how many have come */
    atomic_bool is_closing;

    pthread_t thread;
    int stop_fd;
};

/* Giving up exits the process, since a write to a dead disk cannot be called back. */
MUST_USE struct usp_error *stall_watch_start(struct stall_watch *watch);
/* Only after a start that succeeded. */
void stall_watch_stop(struct stall_watch *watch);
