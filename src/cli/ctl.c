#include "cli/command.h"
#include "control/client.h"
#include "control/verbs.h"

struct ctl_arguments {
    bool is_json;
};

static struct usp_error *run_ctl(struct invocation *invocation)
{
    const struct ctl_arguments *arguments = invocation->arguments;
    if (!invocation->operand_count)
        return error_new(
            USP_ERROR_USAGE,
            "name the socket that `record --control` was given; see unspool ctl --help");
    CLEANUP(buffer_free) struct buffer line = {0}, answer = {0};
    AUTO_FREE char *folder = getcwd(NULL, 0);
    if (folder) {
        request_put_word(&line, "in");
        request_put_word(&line, folder);
    }
    if (arguments->is_json || invocation->operand_count == 1)
        request_put_word(&line, arguments->is_json ? "status-json" : "status");
    for (char **word = invocation->operands + 1; *word; word++)
        request_put_word(&line, *word);
    TRY(buffer_check(&line));
    TRY(control_ask(invocation->operands[0], buffer_text(&line), &answer));
    fputs(buffer_text(&answer), stdout);
    return NULL;
}

static const struct option_spec ctl_specs[] = {
    {0, "json", NULL, "print the status as JSON", set_flag,
     offsetof(struct ctl_arguments, is_json)},
    {0},
};

DEFINE_COMMAND(ctl) = {
    .name = "ctl",
    .rank = 75,
    .summary = "change a recording while it runs, without losing a sample",
    .usage = "SOCKET COMMAND..",
    .description =
        "Talks to `unspool record --control SOCKET`. Several commands are applied as one: all of\n"
        "them or, if one is refused, none. It returns when they are in force.\n"
        "\n"
        "  status                        events, targets, outputs and totals\n"
        "  set-rate EVENT HZ             or set-period EVENT N\n"
        "  add-event EVENT [filter EXPR] as for -e; off-cpu is an event too\n"
        "  remove-event EVENT\n"
        "  add-pid PID, remove-pid PID   likewise -tid TID, -cgroup PATH and -all\n"
        "  add-output DEST               as for -o\n"
        "  remove-output DEST\n"
        "  pause, resume\n"
        "  mark TEXT                     store a note with the time\n"
        "  rotate                        start the next file\n"
        "  dump                          write what the flight recorder holds\n"
        "  stop                          end the recording, and wait until it is closed",
    .examples = "unspool ctl /run/prof.sock status\n"
                "unspool ctl /run/prof.sock add-pid 4312 set-rate cpu-clock 999\n"
                "unspool ctl /run/prof.sock add-event uprobe:./server:parse mark 'new build'\n",
    .groups = (const struct option_group[]){{"Options", ctl_specs, 0}, {0}},
    .arguments_size = sizeof(struct ctl_arguments),
    .run = run_ctl,
};
