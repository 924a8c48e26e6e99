/*
 * The queue of a reader that nobody waits for. What does not fit becomes a counted gap, after which
 * the copy goes on with new segments. The hub's mutex is held for every call.
 */
#pragma once

#include "stream/kinds.h"
#include "stream/output.h"

struct feed {
    struct hub_core *core;
    kind_set kinds;
    struct backlog queue;
    struct gaps gaps;
    uint64_t joined;  /* earlier births are none of this copy's business */
    uint64_t resumed; /* earlier births may have lost a chunk */
    bool is_behind;
};

/* Starts with the definitions so far. */
MUST_USE struct usp_error *feed_join(struct feed *feed, struct hub_core *core);
MUST_USE struct usp_error *feed_offer(struct feed *feed, struct delivery delivery);
/* Ends a gap if there is room again, and queues its count. */
MUST_USE struct usp_error *feed_catch_up(struct feed *feed);
/* Does that, and gives the next chunk, for the caller to release, or NULL if there is none for now.
 */
MUST_USE struct usp_error *feed_take(struct feed *feed, struct chunk **chunk);
/* Turns all that waits into a gap, but for definitions and notes. */
MUST_USE struct usp_error *feed_shed(struct feed *feed);
void feed_free(struct feed *feed);
