#include <malloc.h>

#include "base/quantity.h"
#include "cli/messages.h"
#include "cli/outputs.h"
#include "cli/session.h"
#include "cli/stall_watch.h"
#include "control/server.h"

#define OWN_MAPPING_SIZE (1 << 20)
/* Above the batch that a usual ring gives, which would otherwise be faulted in each time. */
#define KEPT_HEAP_SIZE (768 << 10)

struct record_arguments {
    struct record_options recording;
    struct output_options outputs;
    const char *control;
    bool is_quiet;
};

/* Rounded down, so that 100% means all. */
static void describe_stacks(const struct tally *tally, struct buffer *line)
{
    uint64_t with_user_stack = tally->samples - tally->stacks[STACK_KERNEL_ONLY];
    if (!with_user_stack)
        return;
    uint64_t permille = tally->stacks[STACK_COMPLETE] * 1000 / with_user_stack;
    buffer_printf(line, ", %g%% of stacks whole", (double)permille / 10);
}

static void explain_gaps(const struct tally *tally)
{
    for (unsigned status = 0; status < STACK_STATUS_COUNT; status++)
        if (stack_is_truncated(status) && tally->stacks[status] * 1000 > tally->samples)
            say("%s cut (%s): %s", format_count(tally->stacks[status]).text,
                stack_status_name(status), stack_status_advice(status));
    for (unsigned cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        if (tally->lost[cause])
            say("%s lost (%s): %s", format_count(tally->lost[cause]).text, loss_cause_name(cause),
                loss_cause_advice(cause));
    if (tally->throttles)
        say("throttled %s times: %s", format_count(tally->throttles).text,
            loss_cause_advice(LOSS_THROTTLED));
}

static struct usp_error *summarise(const struct session *session)
{
    CLEANUP(hub_status_free) struct hub_status outputs = {0};
    TRY(hub_get_status(session->hub, &outputs));
    struct tally tally = recorder_tally(session->recorder);
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "%s sample%s", format_count(tally.samples).text,
                  tally.samples == 1 ? "" : "s");
    describe_stacks(&tally, &line);
    buffer_printf(&line, ", %s lost, %s", format_count(tally_lost_samples(&tally)).text,
                  format_size(outputs.size).text);
    const char *file = NULL;
    vector_each(output, &outputs.destinations) {
        buffer_printf(&line, "%s %s", output == outputs.destinations.items ? " in" : ",",
                      output->name);
        if (output->files > 1)
            buffer_printf(&line, " (%s files)", format_count(output->files).text);
        if (!file && output->is_file)
            file = output->name;
    }
    if (file && tally.samples)
        buffer_printf(&line, "; next: unspool report %s", file);
    explain_gaps(&tally);
    say("%s", buffer_text(&line));
    return NULL;
}

/* A destination's own failure says more than the one that it causes further up. */
static struct usp_error *record_until_over(struct session *session, struct control_server *control)
{
    struct stall_watch watch = {session->hub, session_stop_signals()};
    TRY(stall_watch_start(&watch));
    struct usp_error *error = control ? control_server_start(control, session->recorder) : NULL;
    if (!error)
        error = session_wait(session);
    watch.is_closing = true;
    control_server_stop(control);
    error_keep_first(&error, recorder_stop(session->recorder, session_impatience()));
    struct usp_error *first = hub_close(session->hub);
    stall_watch_stop(&watch);
    error_keep_first(&first, error);
    return first;
}

static void free_setup(struct recorder_options *options)
{
    vector_free(&options->setup);
}

/* glibc raises both as large blocks are freed, and each thread's heap then stays at its peak. */
static void fix_heap_thresholds(void)
{
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_SIZE);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_SIZE);
}

static struct usp_error *run_record(struct invocation *invocation)
{
    const struct record_arguments *arguments = invocation->arguments;
    CLEANUP(free_setup)
    struct recorder_options options = {
        .command = {invocation->operand_count ? invocation->operands : NULL,
                    .prints_to_stderr = outputs_use_stdout(&arguments->outputs)},
        .is_controlled = arguments->control,
    };
    TRY(record_options_for_recorder(&arguments->recording, &options));
    if (!options.command.argv && !options.is_controlled && !options.capture.cpus &&
        !record_options_name_a_target(&arguments->recording))
        return error_new(
            USP_ERROR_USAGE,
            "nothing to record; name a command after --, or use -p, -t, --cgroup or -a");
    if (arguments->is_quiet)
        options.observer = options.binaries.observer = options.names.observer = NULL;
    struct session session = {.options = &arguments->recording,
                              .dumps_on_signal = arguments->outputs.hub.flight_time,
                              .shows_status = !arguments->is_quiet && isatty(STDERR_FILENO)};
    fix_heap_thresholds();
    TRY(session_catch_signals(&session));
    options.command.ignored_signals = &session.ignored_signals;
    AUTO(control_server) *control = NULL;
    AUTO(hub) *hub = NULL;
    AUTO(recorder) *recorder = NULL;
    if (arguments->control)
        TRY(control_server_new(arguments->control, &control));
    TRY(outputs_open(&arguments->outputs, DEFAULT_RECORDING, &hub));
    TRY(recorder_start(&options, hub, &recorder));
    session.hub = hub;
    session.recorder = recorder;
    AUTO(usp_error) *error = record_until_over(&session, control);
    control_server_free(TAKE(control));
    /* Said now, since the command may run on for long. */
    if (error)
        say("%s", usp_error_message(error));
    session_finish_command(&session, error);
    invocation->exit_status = error ? EXIT_ERROR : session.exit_status;
    return error || arguments->is_quiet ? NULL : summarise(&session);
}

#define FIELD(name) offsetof(struct record_arguments, name)

static const struct option_spec record_specs[] = {
    {0, "control", "SOCKET", "take changes from `unspool ctl SOCKET`; no target is needed then",
     set_text, FIELD(control)},
    {'q', "quiet", NULL, "print only errors", set_flag, FIELD(is_quiet)},
    {0},
};

static const struct option_group record_groups[] = {
    {"Options", record_specs, 0},
    RECORD_OPTION_GROUPS(struct record_arguments, recording),
    OUTPUT_OPTION_GROUPS(struct record_arguments, outputs),
    {0},
};

DEFINE_COMMAND(record) = {
    .name = "record",
    .rank = 10,
    .summary = "sample a command, running processes or the whole machine, with whole stacks",
    .usage = "[OPTION].. [-- COMMAND..]",
    .description =
        "Walks each stack where it is, with no need for frame pointers, and writes a small "
        "recording that holds its own names. Threads and children are followed from their first "
        "instruction. It ends with the command, and has its exit status; or with the targets, "
        "--duration or Ctrl-C. Beside -p, -t, --cgroup or -a, a command only says how long to "
        "record.",
    .examples = "unspool record -- make -j8\n"
                "unspool record -F 999 -p 4312 --duration 30 -o server.spool\n"
                "unspool record --off-cpu -- ./app\n"
                "unspool record -e uprobe:./app:parse_request -- ./app\n"
                "unspool record -a --control /run/prof.sock --rotate 10m --keep 6\n",
    .groups = record_groups,
    .arguments_size = sizeof(struct record_arguments),
    .runs_a_command = true,
    .run = run_record,
};
