/* From the ids in perf's records to what we opened. Any thread may call it. */
#pragma once

#include "base/cursor.h"
#include "capture/state.h"

struct opening_index;

struct opening {
    uint32_t event, serial, attachment;
    uint64_t period; /* for samples that do not carry theirs */
    uint64_t sample_type;
};

MUST_USE struct opening_index *opening_index_new(void);
void opening_index_free(struct opening_index *index);

MUST_USE struct usp_error *opening_index_add(struct opening_index *index, int perf_fd,
                                             struct opening opening);
/* The entries stay for a while, since rings may still hold their records. */
void opening_index_retire(struct opening_index *index, uint32_t attachment);
bool opening_index_find(struct opening_index *index, uint64_t id, struct opening *opening);

/* Passes on the body of a THROTTLE or UNTHROTTLE record. */
MUST_USE struct usp_error *note_throttle(struct capture *capture, uint32_t type, struct cursor body,
                                         int cpu);
