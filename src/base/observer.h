/* The library never prints: what a person should hear goes to an observer, from any thread. */
#pragma once

#include "base/macros.h"

struct observer {
    /* Something worth knowing that does not stop the work. */
    void (*notice)(void *context, const char *message);
    /* `total` is 0 when unknown; `activity` is NULL when the work has ended. */
    void (*progress)(void *context, const char *activity, uint64_t done, uint64_t total);
    void *context;
};

/* The observer and each of its callbacks may be NULL. */
void observer_notice(const struct observer *observer, const char *format, ...) PRINTF_LIKE(2, 3);
void observer_progress(const struct observer *observer, const char *activity, uint64_t done,
                       uint64_t total);
