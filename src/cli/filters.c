#include "cli/input.h"
#include "cli/summary.h"

static struct usp_error *set_weight(void *field, const char *text)
{
    int index;
    TRY(parse_choice(text, weight_names, &index));
    *(enum weight *)field = index;
    return NULL;
}

static struct usp_error *set_time(void *field, const char *text)
{
    if (*(const char **)field)
        return error_new(USP_ERROR_USAGE, "give one range, and run the command for each");
    return set_text(field, text);
}

#define FIELD(name) offsetof(struct filter, name)

const struct option_spec filter_option_specs[] = {
    {'e', "event", "EVENT", "only this event; may be a glob, and may be repeated", add_word,
     FIELD(events)},
    {0, "time", "START,END",
     "only this range: seconds from the start (1.5,3), timestamps, or shares (10%-20%)", set_time,
     FIELD(time)},
    {'p', "pid", "PID,..", "only these processes", add_word, FIELD(pids)},
    {'t', "tid", "TID,..", "only these threads", add_word, FIELD(tids)},
    {0, "comm", "NAME,..", "only threads or processes with these names or globs", add_word,
     FIELD(comms)},
    {'c', "comms", "NAME,..", "only threads that have these names themselves, as in perf", add_word,
     FIELD(thread_names)},
    {'C', "cpu", "CPUS", "only these CPUs, as in 0,2-3", add_word, FIELD(cpus)},
    {0, "host", "NAME,..", "only these hosts of a merged recording", add_word, FIELD(hosts)},
    {0, "label", "KEY=VALUE", "only samples that the program labelled so", add_word, FIELD(labels)},
    {'d', "binary", "NAME,..", "only samples taken in these binaries; perf's --dsos", add_word,
     FIELD(binaries)},
    {0, "dsos", "NAME,..", NULL, add_word, FIELD(binaries)},
    {'S', "function", "NAME,..", "only samples taken in these functions; perf's --symbols",
     add_word, FIELD(functions)},
    {0, "symbols", "NAME,..", NULL, add_word, FIELD(functions)},
    {0, "focus", "REGEX", "only stacks with a function that matches", add_word, FIELD(focus)},
    {0, "ignore", "REGEX", "no stacks with a function that matches", add_word, FIELD(ignore)},
    {0, "idle", NULL, "include samples of idle CPUs", set_flag, FIELD(includes_idle)},
    {0, "no-inline", NULL, "count inlined functions as part of their callers", set_flag,
     FIELD(hides_inlines)},
    {0, "inline", NULL, NULL, clear_flag, FIELD(hides_inlines)},
    {0, "weight", "WHAT", "samples (the default), period, or wall: ns running and waiting",
     set_weight, FIELD(weight)},
    {0},
};
