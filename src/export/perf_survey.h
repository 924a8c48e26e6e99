/* A perf.data names its events and binaries before its samples, so a first scan finds them. */
#pragma once

#include "analysis/filter.h"
#include "base/arena.h"
#include "base/map.h"

/* One source's definition of an event that has samples. */
struct surveyed_event {
    const struct event_info *layout;
    const struct recorded_source *source;
    bool has_times, has_cpus, has_stacks;
    uint32_t written; /* its place among the file's events, once it has one */
};

/* A binary as perf will see it. */
struct surveyed_binary {
    const struct recorded_binary *recorded;
    const char *path; /* a bundle may change it */
    uint32_t number;
    bool is_kernel;
    /* perf could make no sense of its offsets, so each function gets a made-up one. */
    bool is_by_function;
    struct map slots; /* those offsets, by function */
    VECTOR(const struct location *) locations;
};

struct surveyed_place {
    struct surveyed_binary *binary; /* NULL for an address in no mapping */
    uint64_t offset;
    bool is_seen;
};

/* Zeroed but for the first two fields. */
struct perf_survey {
    struct selection *selection;
    bool is_for_bundle;

    VECTOR(struct surveyed_event *) events;
    struct map events_by_layout;
    struct map first_events; /* by the index of a recorded event */
    VECTOR(struct surveyed_binary *) binaries;
    struct map binaries_by_key;
    VECTOR(struct surveyed_place) places; /* by location */
    /* perf knows one kernel: the first that is met. Both may be NULL. */
    const struct recorded_source *kernel_source;
    struct surveyed_binary *kernel;
    uint64_t kernel_text, lowest_kernel_address;
    uint64_t cut_stacks;
    struct arena storage;
};

#define FUNCTION_SLOT_SIZE 16

MUST_USE struct usp_error *perf_survey_run(struct perf_survey *survey);
void perf_survey_free(struct perf_survey *survey);

/* Finds or adds the binary, as the mappings of processes refer to it; NULL without memory. */
MUST_USE struct surveyed_binary *perf_survey_binary(struct perf_survey *survey,
                                                    const struct recorded_binary *recorded,
                                                    bool is_by_function);
