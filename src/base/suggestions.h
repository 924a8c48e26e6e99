/* Keeps the few candidates that are most like a mistyped word. */
#pragma once

#include "base/buffer.h"

struct suggestions {
    const char *typed;
    unsigned count;
    struct {
        unsigned distance;
        char name[160];
    } best[3];
};

void suggestions_offer(struct suggestions *suggestions, const char *candidate);
/* Appends "; did you mean a, b or c?", or nothing if no candidate came close. */
void suggestions_put(const struct suggestions *suggestions, struct buffer *out);
