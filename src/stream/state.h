/* What the parts of a hub share. */
#pragma once

#include "base/arena.h"
#include "stream/output.h"
#include "stream/recent_map.h"

enum stage {
    STAGE_PREPARED,
    STAGE_ACTIVE,
    STAGE_LEAVING, /* its removal is prepared */
    STAGE_REMOVED, /* its thread may still be finishing */
};

struct destination {
    struct destination *next;
    struct hub *hub;
    struct output *output;
    char *name;
    enum stage stage;
    pthread_t thread;
    bool has_thread, has_ended;
    struct usp_error *failure;
    uint64_t last_written, last_progress; /* as hub_find_stalled saw them */
};

struct hub {
    struct hub_core core;
    struct destination *destinations;
    struct arena definition_storage;
    struct recent_map births; /* by segment */
    uint64_t size, samples;
    bool has_started;
    struct usp_error *first_failure;
    pthread_mutex_t dump_mutex;
};

// NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot be parenthesised
#define each_destination(name, hub)                                                                \
    for (struct destination *name = (hub)->destinations; name; name = name->next)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool takes_chunks(const struct destination *destination)
{
    return destination->output->ending == ENDING_NOT_YET;
}

static inline bool is_committed(const struct destination *destination)
{
    return destination->stage == STAGE_ACTIVE || destination->stage == STAGE_LEAVING;
}

/* These two are called with the mutex. */
bool all_have_failed(const struct hub *hub);
/* Consumes the outcome of something that a destination did. */
void note_outcome(struct destination *destination, struct usp_error *error);

MUST_USE struct usp_error *hub_put(struct chunk_sink *sink, struct chunk *chunk);
