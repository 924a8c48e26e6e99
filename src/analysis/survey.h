/* Everything that is worth knowing about a whole recording before reading its profile. */
#pragma once

#include "analysis/losses.h"
#include "analysis/totals.h"

struct event_survey {
    uint64_t samples;
    struct losses losses;
};

struct binary_survey {
    const struct recorded_binary *binary;
    uint64_t samples; /* whose innermost frame it has */
    bool is_in_stacks;
};

/* Stacks that are cut for one reason, with their outermost frame in one binary. */
struct cut_survey {
    enum stack_status reason;
    const struct recorded_binary *binary;
    uint64_t samples;
};

/* What a person who is given the file learns from it. */
enum disclosed {
    DISCLOSED_HOST,
    DISCLOSED_COMMAND_LINE,
    DISCLOSED_PROCESS_NAMES,
    DISCLOSED_BINARY_PATHS,
    DISCLOSED_USER_FUNCTIONS,
    DISCLOSED_KERNEL_FUNCTIONS,
    DISCLOSED_SOURCE_PATHS,
    DISCLOSED_KERNEL_ADDRESSES,
    DISCLOSED_LABELS,
    DISCLOSED_MARKS,
    DISCLOSED_EVENT_FIELDS,
    DISCLOSED_PERF_RECORDS,
    DISCLOSED_HARDWARE_TRACE,
    DISCLOSED_COUNT
};

struct survey {
    struct totals totals;
    uint64_t idle, processes, threads;
    struct losses losses;
    VECTOR(struct event_survey) events;    /* by index */
    VECTOR(struct binary_survey) binaries; /* by falling samples */
    VECTOR(struct cut_survey) cuts;        /* by reason, then by falling samples */
    bool discloses[DISCLOSED_COUNT];
};

/* Fills a zeroed survey. It decodes every chunk, so the recording's damage is known afterwards. */
MUST_USE struct usp_error *survey_take(struct survey *survey, struct recording *recording);
void survey_free(struct survey *survey);

/* One word for programs, and a few for people. */
const char *disclosed_name(enum disclosed what);
const char *disclosed_description(enum disclosed what);
