/* The two rings of each CPU: one for samples, and one for what processes do. */
#pragma once

#include "capture/cpus.h"
#include "capture/programs.h"
#include "capture/ring.h"

struct cpu_rings {
    unsigned cpu;
    struct ring samples, tracking;
    int bpf_output; /* the perf event through which programs write to `samples`, or -1 */
};

typedef VECTOR(struct cpu_rings) ring_list;

/* Makes the rings smaller if that much memory may not be locked. Close them also after a failure.
 */
MUST_USE struct usp_error *cpu_rings_open(ring_list *list, const struct cpu_set *cpus,
                                          const struct capture_options *options);
void cpu_rings_close(ring_list *list);
/* Lets the programs write to the ring. It must be done again when the CPU has been offline. */
MUST_USE struct usp_error *cpu_rings_connect(struct cpu_rings *rings,
                                             const struct programs *programs);
