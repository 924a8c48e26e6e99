/* What the parts of a recorder share. */
#pragma once

#include "base/thread.h"
#include "inprocess/gateway.h"
#include "record/recorder.h"

struct recorder {
    struct recorder_options options;
    enum unwinder unwinder;
    struct hub *hub;
    struct collector collector;
    struct launch launch;
    uint64_t started; /* 0 until the start has succeeded */
    int done_fd;

    pthread_mutex_t mutex; /* its holder controls the capture */
    struct capture *capture;
    struct gateway *gateway;     /* in its place, with UNWIND_IN_PROCESS */
    bool wants_pause, is_paused; /* of the gateway */
    bool is_stopped;

    pthread_t keeper;
    bool has_keeper;
    int keeper_stop_fd;
    struct usp_error *failure; /* the keeper's */
};

/* Gets every sample so far to the hub, and the names of its functions that come by the deadline. */
MUST_USE struct usp_error *recorder_flush(struct recorder *recorder, uint64_t deadline);
