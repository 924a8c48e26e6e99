/* What the recorder could not keep, added up from the notes. */
#pragma once

#include "analysis/filter.h"

struct losses {
    uint64_t samples; /* of all causes but LOSS_TRACKING */
    uint64_t by_cause[LOSS_CAUSE_COUNT + 1];
    uint64_t throttles; /* how often the kernel paused an event */
};

void losses_add(struct losses *losses, const struct note *note);
/* In the selected times, events, hosts and CPUs. A loss belongs to no process. */
struct losses selection_losses(const struct selection *selection);
