/* The lines that a subscriber may send. See docs/streaming.md. */
#pragma once

#include "stream/kinds.h"

#define REQUEST_STREAMS "streams "
#define REQUEST_RESTART "restart"
#define MAX_REQUEST_SIZE 256

struct requests {
    kind_set kinds; /* 0 until the subscriber has chosen */
    bool wants_restart;
    size_t size;
    char line[MAX_REQUEST_SIZE];
};

/* Takes the next bytes; false if they are nonsense. */
MUST_USE bool requests_read(struct requests *requests, struct bytes bytes);
