/*
 * A task inherits perf events early in fork, and is reported at its end. One whose fork was under
 * way when an event was opened has neither inherited it nor been seen, so it is looked for later.
 */
#pragma once

#include "capture/plan.h"

/* Call before opening events on running threads. */
void latecomers_expect(struct plan *plan);
/* Call once they are open. */
void latecomers_schedule(struct plan *plan);
