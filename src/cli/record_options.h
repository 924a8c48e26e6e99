/* The options that say what to record and how. */
#pragma once

#include "cli/command.h"
#include "cli/symbol_options.h"
#include "record/recorder.h"

#define MAX_FILTERED_EVENTS 64

struct record_options {
    word_list events;
    const char *filters[MAX_FILTERED_EVENTS]; /* by the index of the -e that each follows */
    struct sample_rate rate;
    bool off_cpu;
    word_list pids, tids, cgroups;
    bool all_cpus;
    uint64_t delay, duration; /* ns */
    bool starts_paused;
    enum unwinder unwinder;
    struct capture_options capture;
    const char *level;
    struct symbol_options symbols;
};

/* Each fills a struct record_options. */
extern const struct option_spec event_option_specs[], target_option_specs[], stack_option_specs[],
    tuning_option_specs[];

/* All of the groups, for a command whose arguments `type` hold a struct record_options `member`. */
// NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot be parenthesised
#define RECORD_OPTION_GROUPS(type, member)                                                         \
    {"Events", event_option_specs, offsetof(type, member)},                                        \
        {"Targets", target_option_specs, offsetof(type, member)},                                  \
        {"Stacks", stack_option_specs, offsetof(type, member)},                                    \
        {"Tuning", tuning_option_specs, offsetof(type, member)},                                   \
    {                                                                                              \
        "Names", symbol_option_specs, offsetof(type, member.symbols)                               \
    }
// NOLINTEND(bugprone-macro-parentheses)

bool record_options_name_a_target(const struct record_options *options);
/*
 * Borrows from `options`. The caller has set `command` and `is_controlled`, and frees `setup` even
 * after a failure.
 */
MUST_USE struct usp_error *record_options_for_recorder(const struct record_options *options,
                                                       struct recorder_options *result);
