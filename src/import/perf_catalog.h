/* Describes a perf.data's events and machine in the recording, and carries its features. */
#pragma once

#include "import/job.h"
#include "perfdata/header.h"

/* What workers need to know of an event. It never changes or moves. */
struct imported_event {
    uint32_t id;
    enum event_kind kind;
    uint64_t extra_fields;
    const struct perf_event *perf; /* workers may read only its `attr` and `layout` */
    uint32_t chain_limit;          /* the kernel cut call chains at this many frames */
    bool has_lbr_stack;            /* the user's call chain is in the branch stack */
};

/* Zeroed but for `job` and `header`. */
struct perf_catalog {
    struct import_job *job;
    const struct perf_header *header;
    VECTOR(struct imported_event *) events; /* by perf's index; NULL until one is needed */
    uint32_t event_count;
    size_t carried_attr_count, seen_change_count;
    VECTOR(uint32_t) stale; /* perf's indexes of the events to define, perhaps repeated */
    struct arena storage;
};

void perf_catalog_free(struct perf_catalog *catalog);

/* NULL without memory. It is defined by the next perf_catalog_update. */
const struct imported_event *perf_catalog_event(struct perf_catalog *catalog,
                                                const struct perf_event *event);
/* NOTE_ANY_EVENT for an event that only brings tracking. */
uint32_t perf_catalog_note_event(struct perf_catalog *catalog, const struct perf_event *event);
/* Defines what is new or has changed in the header. */
MUST_USE struct usp_error *perf_catalog_update(struct perf_catalog *catalog);
MUST_USE struct usp_error *perf_catalog_add_feature(struct perf_catalog *catalog, uint32_t feature,
                                                    struct bytes body);
