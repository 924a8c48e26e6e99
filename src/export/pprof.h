/* Gzipped profile.proto, written as the samples come. export_pprof does it for a selection. */
#pragma once

#include "analysis/filter.h"
#include "export/outlet.h"

/* A profile under way. The outlet, and the recording of its samples, outlive it. */
struct pprof;

MUST_USE struct pprof *pprof_new(enum weight weight, struct outlet *out);
void pprof_free(struct pprof *profile);
DEFINE_AUTO(pprof, pprof_free)

/* Relies on `shared_depth`, as call_tree_add does. */
MUST_USE struct usp_error *pprof_add(struct pprof *profile, const struct recorded_sample *sample);

struct pprof_summary {
    uint64_t start; /* ns since 1970, or 0 */
    uint64_t duration;
    uint64_t lost;       /* samples */
    const char *command; /* or NULL */
};

MUST_USE struct usp_error *pprof_finish(struct pprof *profile, const struct pprof_summary *summary);
