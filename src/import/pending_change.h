/* Shared by the two halves of machine.h: reading changes, and applying them. */
#pragma once

#include "import/machine.h"

struct pending_change {
    uint64_t moment, serial;
    struct tracking tracking;
    struct mapped_file file; /* TRACK_MAP */
    bool is_kernel_symbol;   /* in place of tracking: `file` has its range */
    char text[];             /* a comm, path or symbol */
};

static inline size_t pending_change_size(const struct pending_change *change)
{
    return sizeof(*change) + strlen(change->text) + 1;
}
