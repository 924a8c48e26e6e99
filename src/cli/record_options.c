#include "cli/record_options.h"

#include <zstd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/messages.h"

static struct usp_error *set_filter(void *field, const char *text)
{
    struct record_options *options = field;
    if (!options->events.count)
        return error_new(USP_ERROR_USAGE, "put it after the -e of the tracepoint that it is for");
    if (options->events.count > MAX_FILTERED_EVENTS)
        return error_new(USP_ERROR_LIMIT, "only the first %d -e can have one", MAX_FILTERED_EVENTS);
    if (options->filters[options->events.count - 1])
        return error_new(USP_ERROR_USAGE, "an event has one filter; join them with &&");
    options->filters[options->events.count - 1] = text;
    return NULL;
}

static struct usp_error *set_positive(void *field, const char *text)
{
    TRY(set_count(field, text));
    uint64_t value = *(uint64_t *)field;
    return value && value <= INT64_MAX
               ? NULL
               : error_new(USP_ERROR_USAGE, "%s is out of range; it starts at 1", text);
}

static struct usp_error *set_frequency(void *field, const char *text)
{
    if (strcmp(text, "max") != 0)
        return set_positive(field, text);
    *(uint64_t *)field =
        read_number(DEFAULT_FREQUENCY, "/proc/sys/kernel/perf_event_max_sample_rate");
    return NULL;
}

static struct usp_error *set_delay(void *field, const char *text)
{
    struct record_options *options = field;
    options->starts_paused = !strcmp(text, "-1");
    return options->starts_paused ? NULL : parse_duration(text, NS_PER_MS, &options->delay);
}

static struct usp_error *set_duration(void *field, const char *text)
{
    TRY(set_seconds(field, text));
    return *(uint64_t *)field ? NULL : error_new(USP_ERROR_USAGE, "it must be more than 0");
}

static struct usp_error *set_microseconds(void *field, const char *text)
{
    return parse_duration(text, NS_PER_US, field);
}

/* As in perf, a bare number counts pages. */
static struct usp_error *set_ring_size(void *field, const char *text)
{
    if (text[strspn(text, "0123456789")])
        return set_size(field, text);
    TRY(set_positive(field, text));
    *(uint64_t *)field = MIN(*(uint64_t *)field, UINT32_MAX) * getpagesize();
    return NULL;
}

static struct usp_error *set_unwinder(void *field, const char *text)
{
    int index;
    TRY(parse_choice(text, unwinder_names, &index));
    *(enum unwinder *)field = index;
    return NULL;
}

static struct usp_error *accept_call_graph(void *field, const char *text)
{
    (void)field;
    if (!text || starts_with(text, "dwarf") || starts_with(text, "fp"))
        return NULL;
    return error_new(USP_ERROR_USAGE,
                     "unspool takes dwarf and fp, and records whole stacks with either; "
                     "for lbr, use perf record -o - | unspool import -");
}

#define FIELD(name) offsetof(struct record_options, name)

const struct option_spec event_option_specs[] = {
    {'e', "event", "EVENT",
     "what to sample; may be repeated (default: cycles, else cpu-clock); see unspool list",
     add_word, FIELD(events)},
    {0, "filter", "EXPRESSION", "keep only the matching hits of the tracepoint before it",
     set_filter, 0},
    {'F', "freq", "HZ", "samples a second of each counter, or max (default: 4000)", set_frequency,
     FIELD(rate.frequency)},
    {'c', "count", "N", "sample every Nth occurrence instead", set_positive, FIELD(rate.period)},
    {0, "off-cpu", NULL, "record where threads wait as well", set_flag, FIELD(off_cpu)},
    {0, "min-block", "TIME",
     "leave out shorter waits, as in 1ms; a bare number counts microseconds", set_microseconds,
     FIELD(capture.min_block)},
    {0},
};

const struct option_spec target_option_specs[] = {
    {'p', "pid", "PID,..", "running processes, and the children that they start", add_word,
     FIELD(pids)},
    {'t', "tid", "TID,..", "running threads", add_word, FIELD(tids)},
    {'a', "all-cpus", NULL, "the whole machine", set_flag, FIELD(all_cpus)},
    {'G', "cgroup", "PATH", "a cgroup and those below it; may be repeated", add_word,
     FIELD(cgroups)},
    {'C', "cpu", "CPUS", "only these CPUs, as in 0-3,8; alone, it implies -a", set_text,
     FIELD(capture.cpus)},
    {0, "no-inherit", NULL, "leave out child processes", set_flag, FIELD(capture.no_inherit)},
    {'D', "delay", "MS", "start sampling after this long; -1 waits for `ctl resume`", set_delay, 0},
    {0, "duration", "SECONDS", "stop after sampling for this long", set_duration, FIELD(duration)},
    {0},
};

const struct option_spec stack_option_specs[] = {
    {0, "unwind", "HOW", "auto (the default), kernel, in-process, copy or fp", set_unwinder,
     FIELD(unwinder)},
    {0, "max-depth", "N", "user frames a stack (default: 1024; at most 7680)", set_positive,
     FIELD(capture.max_depth)},
    {0, "copy-size", "SIZE",
     "how much of a stack --unwind copy takes (default: 32K; at most 65528)", set_size,
     FIELD(capture.copy_size)},
    {'g', NULL, NULL, "accepted for perf's sake: stacks are always recorded", accept_call_graph, 0},
    {0, "call-graph", "MODE", "likewise", accept_call_graph, 0},
    {0},
};

const struct option_spec tuning_option_specs[] = {
    {'m', "mmap-pages", "PAGES", "each CPU's ring, in pages or as in 8M (default: from the rate)",
     set_ring_size, FIELD(capture.ring_size)},
    {'z', "compression-level", "LEVEL", "zstd's level, or 0 for none (default: 3)", set_text,
     FIELD(level)},
    {0, "threads", "N", "pairs of reader and encoder threads (default: one for 8 CPUs)",
     set_positive, FIELD(capture.lane_count)},
    {0, "parking", "SIZE",
     "kernel memory for stacks that wait for their tables (default: grows as needed)", set_size,
     FIELD(capture.parking_size)},
    {0, "table-memory", "SIZE", "kernel memory for unwind tables (default: up to 256M)", set_size,
     FIELD(capture.table_memory)},
    {0},
};

bool record_options_name_a_target(const struct record_options *options)
{
    return options->pids.count || options->tids.count || options->cgroups.count ||
           options->all_cpus;
}

static struct usp_error *add_target(change_list *setup, struct target_name target)
{
    TRY_ALLOC(vector_push(setup, (struct change){CHANGE_ADD_TARGET, .target = target}));
    return NULL;
}

static struct usp_error *add_ids(change_list *setup, const word_list *lists, enum target_kind kind)
{
    vector_each(list, lists) {
        const char *rest = *list;
        do {
            char *end;
            long id = strtol(rest, &end, 10);
            if (id <= 0 || id > INT32_MAX || (*end && !strchr(", \n", *end)))
                return error_new(USP_ERROR_USAGE, "'%s' is no list of ids, such as 412,977", *list);
            TRY(add_target(setup, (struct target_name){kind, id}));
            rest = end + strspn(end, ", \n");
        } while (*rest);
    }
    return NULL;
}

static struct usp_error *add_targets(const struct record_options *options, bool has_command,
                                     change_list *setup)
{
    if (options->all_cpus && (options->pids.count || options->tids.count))
        return error_new(USP_ERROR_USAGE, "-a records every process; leave it out, or -p and -t");
    TRY(add_ids(setup, &options->pids, TARGET_PID));
    TRY(add_ids(setup, &options->tids, TARGET_TID));
    vector_each(path, &options->cgroups)
        TRY(add_target(setup, (struct target_name){TARGET_CGROUP, .path = *path}));
    /* perf wants -a beside -G, and means the cgroup alone. */
    bool is_all = options->all_cpus ||
                  (options->capture.cpus && !has_command && !record_options_name_a_target(options));
    return is_all && !options->cgroups.count ? add_target(setup, (struct target_name){TARGET_ALL})
                                             : NULL;
}

static struct usp_error *add_events(const struct record_options *options, change_list *setup)
{
    for (size_t i = 0; i < options->events.count; i++)
        TRY_ALLOC(vector_push(
            setup, (struct change){CHANGE_ADD_EVENT, options->events.items[i],
                                   i < MAX_FILTERED_EVENTS ? options->filters[i] : NULL}));
    /* Beside waiting, only a clock puts running on the same scale. */
    if (!options->events.count)
        TRY_ALLOC(vector_push(
            setup, (struct change){CHANGE_ADD_EVENT, options->off_cpu ? "cpu-clock" : NULL}));
    if (options->off_cpu)
        TRY_ALLOC(vector_push(setup, (struct change){CHANGE_ADD_EVENT, OFF_CPU_EVENT_NAME}));
    return NULL;
}

struct usp_error *record_options_for_recorder(const struct record_options *options,
                                              struct recorder_options *result)
{
    uint64_t level = SPOOL_DEFAULT_LEVEL;
    if (options->level &&
        (error_discard(parse_count(options->level, &level)) || level > (uint64_t)ZSTD_maxCLevel()))
        return error_new(USP_ERROR_USAGE,
                         "-z takes a level from 0 to %d; recordings are compressed without it too",
                         ZSTD_maxCLevel());
    if (options->rate.frequency && options->rate.period)
        return error_new(USP_ERROR_USAGE,
                         "give -F or -c, not both; an event can have its own, as in "
                         "-e page-faults/period=100/");
    if (options->starts_paused && !result->is_controlled)
        return error_new(USP_ERROR_USAGE,
                         "--delay -1 waits for `unspool ctl SOCKET resume`; add --control SOCKET");
    result->unwinder = options->unwinder;
    result->rate = options->rate;
    result->level = level;
    result->capture = options->capture;
    result->binaries = symbol_options_for_binaries(&options->symbols);
    result->names = symbol_options_for_symbolizer(&options->symbols);
    result->observer = &terminal_observer;
    TRY(add_events(options, &result->setup));
    TRY(add_targets(options, result->command.argv, &result->setup));
    if (options->delay || options->starts_paused)
        TRY_ALLOC(vector_push(&result->setup, (struct change){CHANGE_PAUSE}));
    return NULL;
}
