#include "export/script.h"

#include "analysis/losses.h"
#include "base/quantity.h"
#include "cli/input.h"
#include "cli/messages.h"
#include "cli/screen.h"

struct script_arguments {
    struct input_options input;
    struct filter filter;
    struct screen_options screen;
    struct script_options script;
};

static struct usp_error *set_fields(void *field, const char *text)
{
    return script_fields_parse(field, text);
}

#define FIELD(name) offsetof(struct script_options, name)

static const struct option_spec options[] = {
    {'F', "fields", "LIST", "what to print, as in comm,time,ip,sym or +pid,-period", set_fields,
     FIELD(fields)},
    {0, "header", NULL, "start with what is known of the recording", set_flag, FIELD(has_header)},
    {0, "header-only", NULL, "print only that", set_flag, FIELD(has_only_header)},
    {'G', "hide-call-graph", NULL, "one line a sample, with its innermost frame", set_flag,
     FIELD(hides_stacks)},
    {0, "max-stack", "N", "only the innermost N frames", set_count, FIELD(max_stack)},
    {0, "ns", NULL, "times in nanoseconds", set_flag, FIELD(shows_nanoseconds)},
    {0, "reltime", NULL, "times from the first sample", set_flag, FIELD(counts_from_start)},
    {0, "show-lost-events", NULL, "also losses", set_flag, FIELD(shows_losses)},
    {0, "show-throttle-events", NULL, "also the kernel's throttling", set_flag,
     FIELD(shows_throttles)},
    {0, "show-marks", NULL, "also marks, and changes made with ctl", set_flag, FIELD(shows_marks)},
    {0, "show-task-events", NULL, "also forks, execs, names and exits", set_flag,
     FIELD(shows_tasks)},
    {0, "show-mmap-events", NULL, "also mappings of code", set_flag, FIELD(shows_mappings)},
    {0, "full-source-path", NULL, NULL, ignore_flag, 0},
    {0},
};

static struct usp_error *run_script(struct invocation *invocation)
{
    const struct script_arguments *arguments = invocation->arguments;
    CLEANUP(input_close) struct input input = {0};
    TRY(input_open(&input, &arguments->input, invocation));
    TRY(input_select(&input, &arguments->filter));
    struct screen screen;
    screen_open(&screen, &arguments->screen);
    TRY(screen_close(&screen, script_write(input.selection, &arguments->script, &screen.out)));
    uint64_t lost = selection_losses(input.selection).samples;
    if (arguments->script.has_only_header)
        selection_free(TAKE(input.selection));
    else if (lost && !arguments->script.shows_losses)
        say("%s samples were lost; --show-lost-events shows when", format_count(lost).text);
    input_conclude(&input, invocation);
    return NULL;
}

DEFINE_COMMAND(script) = {
    .name = "script",
    .rank = 32,
    .summary = "print every sample, as perf script does",
    .usage = "[FILE].. [-F FIELDS] [FILTER]..",
    .description = "Prints the samples in time order, in the text form that FlameGraph's scripts "
                   "and FlameScope read. The fields are comm, pid, tid, cpu, time, period, event, "
                   "trace, ip, sym, symoff, dso, srcline, addr, data_src, weight, phys_addr, "
                   "brstack, host and wait. For your own programs, export --format jsonl is easier "
                   "to read.",
    .examples = "unspool script --header > stacks.txt\n"
                "unspool script -G -F comm,pid,time,event,trace -e sched:sched_switch\n"
                "unspool script --time 2,3 --show-marks --show-lost-events\n",
    .groups =
        (const struct option_group[]){
            {"Options", options, offsetof(struct script_arguments, script)},
            INPUT_OPTIONS(struct script_arguments, input),
            FILTER_OPTIONS(struct script_arguments, filter),
            SCREEN_OPTIONS(struct script_arguments, screen),
            {0},
        },
    .arguments_size = sizeof(struct script_arguments),
    .run = run_script,
};
