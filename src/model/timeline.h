/*
 * Processes, their threads' names and their executable mappings over time, so that a sample
 * resolves by (process, time) in any order. Look-ups change nothing: many threads may make them
 * at once while none applies or forgets. What they return is valid until the next change.
 */
#pragma once

#include "base/error.h"
#include "model/sample.h"
#include "model/tracking.h"

struct timeline;
/* The address space of one process from its fork or exec to its next exec or its end. */
struct image;

MUST_USE struct timeline *timeline_new(void);
void timeline_free(struct timeline *timeline);
DEFINE_AUTO(timeline, timeline_free)

/* Tracking records must come in time order for each process and its parent. */
MUST_USE struct usp_error *timeline_apply(struct timeline *timeline, const struct tracking *record);
/* Frees processes, threads and mappings that ended before `time`. */
void timeline_forget(struct timeline *timeline, uint64_t time);

/* NULL for a process that was never heard of. */
const struct image *timeline_image(const struct timeline *timeline, int32_t pid, uint64_t time);
/* Fills in `comm` and `process_name` from `pid` and `tid`; an unknown name is "". */
void timeline_name_thread(const struct timeline *timeline, struct thread_info *thread,
                          uint64_t time);

/* Whether some thread of the process has yet to exit. */
bool timeline_is_alive(const struct timeline *timeline, int32_t pid);

/* The mapping that held `address` at `time`, or NULL. `image` may be NULL. */
const struct mapping *image_find(const struct image *image, uint64_t address, uint64_t time);

/* Visits the mappings in force at `time` by rising address. False if `visit` or memory failed. */
bool image_visit(const struct image *image, uint64_t time,
                 bool (*visit)(void *context, const struct mapping *mapping), void *context);
/* A number that is the same for two times only if the mappings are, and unique in the timeline. */
uint64_t image_version(const struct image *image, uint64_t time);

static inline struct frame mapping_frame(const struct mapping *mapping, uint64_t address,
                                         bool is_return)
{
    if (!mapping)
        return (struct frame){address, BINARY_UNKNOWN, is_return};
    return (struct frame){address - mapping->start + mapping->offset, mapping->binary, is_return};
}
