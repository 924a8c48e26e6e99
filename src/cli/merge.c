#include <sys/resource.h>

#include "base/quantity.h"
#include "cli/messages.h"
#include "cli/outputs.h"
#include "cli/stand_in.h"
#include "stream/merger.h"

struct merge_arguments {
    word_list paths;
    struct output_options outputs;
};

/* All inputs are open at once, so that an output may take the name of one. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static struct usp_error *run_merge(struct invocation *invocation)
{
    struct merge_arguments *arguments = invocation->arguments;
    for (size_t i = 0; i < invocation->operand_count; i++)
        TRY(add_word(&arguments->paths, invocation->operands[i]));
    if (!arguments->paths.count)
        return error_new(USP_ERROR_USAGE, "name the recordings: unspool merge A B -o OUT");
    if (arguments->outputs.hub.flight_time)
        return error_new(USP_ERROR_USAGE, "--flight-recorder needs a live source, not files");
    allow_many_files();
    AUTO(merger) *merger = merger_new();
    TRY_ALLOC(merger);
    vector_each(path, &arguments->paths) {
        CLEANUP(stand_in_close) struct stand_in stand_in = NO_STAND_IN;
        const char *recording = *path;
        TRY(stand_in_for(&stand_in, &(struct symbol_options){0}, &recording));
        TRY(merger_add(merger, recording, *path));
    }

    AUTO(hub) *hub = NULL;
    struct merge_totals totals;
    TRY(outputs_open(&arguments->outputs, DEFAULT_RECORDING, &hub));
    TRY(hub_commit(hub));
    TRY(merger_run(merger, hub, &terminal_observer, &totals));
    TRY(hub_close(hub));

    CLEANUP(buffer_free) struct buffer written = {0};
    TRY(outputs_describe(hub, &written));
    if (totals.repeated_samples)
        buffer_printf(&written, "; %s samples were in more than one input, and count once",
                      format_count(totals.repeated_samples).text);
    say("merged %s %s: %s", format_count(totals.sources).text, totals.sources == 1 ? "run" : "runs",
        buffer_text(&written));
    invocation->exit_status = totals.damaged_inputs ? EXIT_DAMAGED : EXIT_OK;
    return NULL;
}

static const struct option_spec merge_specs[] = {
    {'i', "input", "FILE", "a recording, a perf.data or -; may be repeated", add_word,
     offsetof(struct merge_arguments, paths)},
    {0},
};

DEFINE_COMMAND(merge) = {
    .name = "merge",
    .rank = 70,
    .summary = "join recordings of several hosts or runs into one",
    .usage = "FILE.. [-o DEST]..",
    .description = "Each sample keeps its host, which readers select with --host. Nothing is "
                   "encoded again, and what is in several inputs counts once, so rotated files and "
                   "overlapping dumps can be joined too.",
    .examples = "unspool merge web1.spool web2.spool -o fleet.spool\n"
                "unspool merge run.spool* -o whole.spool\n",
    .groups =
        (const struct option_group[]){
            {"Input", merge_specs, 0},
            OUTPUT_OPTION_GROUPS(struct merge_arguments, outputs),
            {0},
        },
    .arguments_size = sizeof(struct merge_arguments),
    .run = run_merge,
};
