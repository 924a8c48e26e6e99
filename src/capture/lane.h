/* A thread that only drains the sample rings of some CPUs, and one that decodes what it drained. */
#pragma once

#include "capture/state.h"

struct lane;

/* The lane takes `count` of the capture's rings from `first`. */
MUST_USE struct usp_error *lane_new(struct capture *capture, unsigned index, size_t first,
                                    size_t count, struct lane **lane);
MUST_USE struct usp_error *lane_start(struct lane *lane);
void lane_stop(struct lane *lane);
void lane_free(struct lane *lane);

/* Has it collect its delivery soon. */
void lane_wake(struct lane *lane);
/* One flush at a time: ask every lane, then wait for each. */
void lane_ask_flush(struct lane *lane);
void lane_await_flush(struct lane *lane);
/* Whether its queue has been full since the last call, so that its rings could overflow. */
bool lane_was_behind(struct lane *lane);
