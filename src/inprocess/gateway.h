/* The recorder's end of --unwind in-process: takes in the threads of a command and its children. */
#pragma once

#include "capture/capture.h"

struct gateway;

struct gateway_options {
    const char *event_name;
    struct sample_rate rate; /* one of the two is set */
    uint64_t max_depth;
    uint64_t ring_size; /* of each thread; 0 for the default */
    bool no_inherit;
    char *const *environment;
    const struct observer *observer;
};

/* The set, the consumer's context and the observer outlive it. It uses one lane. */
MUST_USE struct usp_error *gateway_new(const struct gateway_options *options,
                                       struct binary_set *binaries,
                                       const struct capture_consumer *consumer,
                                       struct gateway **gateway);
void gateway_free(struct gateway *gateway);
DEFINE_AUTO(gateway, gateway_free)

/* What to start the command with. */
char *const *gateway_environment(const struct gateway *gateway);

/* Any thread may call the rest, which are like the capture's. */

MUST_USE struct usp_error *gateway_flush(struct gateway *gateway);
MUST_USE struct usp_error *gateway_set_paused(struct gateway *gateway, bool is_paused);
/* Leaves the targets to the caller. */
MUST_USE struct usp_error *gateway_get_status(struct gateway *gateway,
                                              struct capture_status *status);
MUST_USE struct usp_error *gateway_stop(struct gateway *gateway);
