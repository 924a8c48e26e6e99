#include <errno.h>
#include <fcntl.h>

#include "base/quantity.h"
#include "base/text.h"
#include "base/thread.h"
#include "cli/outputs.h"
#include "cli/session.h"
#include "cli/source_options.h"
#include "cli/stop_signals.h"
#include "cli/top_display.h"
#include "stream/address.h"

struct top_arguments {
    struct top_options display;
    struct record_options recording;
    struct source_options source;
    struct nats_access nats;
};

/* A reader that has gone, as in `unspool top | head`, is no error. */
static struct usp_error *show(struct subscription *subscription, const struct top_options *options,
                              const struct top_control *control)
{
    AUTO(usp_error) *error = top_display(subscription, options, control);
    return error && error_number(error) != EPIPE ? TAKE(error) : NULL;
}

static struct usp_error *follow_source(struct invocation *invocation, const char *source)
{
    const struct top_arguments *arguments = invocation->arguments;
    if (record_options_name_a_target(&arguments->recording))
        return error_new(USP_ERROR_USAGE, "give either a source or a target to record, not both");
    struct top_options options = arguments->display;
    options.filter.events.items = arguments->recording.events.items;
    options.filter.events.count = arguments->recording.events.count;
    AUTO(subscription) *subscription = NULL;
    TRY(source_open(source, &arguments->source, &arguments->nats, &subscription));
    catch_stop_signals();
    AUTO_FREE char *title = address_without_secrets(source);
    TRY_ALLOC(title);
    TRY(show(subscription, &options, &(struct top_control){title, arguments->recording.duration}));
    if (source_report_damage(source, subscription))
        invocation->exit_status = EXIT_DAMAGED;
    return NULL;
}

/* Shows this process's own recording, which comes through a pipe. */
struct viewer {
    const struct top_options *options;
    const char *title;
    struct subscription *subscription;
    struct usp_error *error;
};

static void stop_session(void)
{
    kill(getpid(), SIGTERM);
}

static void *run_viewer(void *argument)
{
    struct viewer *viewer = argument;
    struct subscription *subscription = viewer->subscription;
    viewer->error = show(subscription, viewer->options,
                         &(struct top_control){viewer->title, .stop = stop_session});
    if (!subscription->has_ended)
        stop_session();
    /* The recorder cannot end while its pipe is full. */
    for (bool goes_on = true; goes_on && !subscription->has_ended;) {
        AUTO(chunk) *chunk = NULL;
        goes_on = !error_discard(subscription_next(subscription, UINT64_MAX / 2, &chunk));
    }
    subscription_free(subscription);
    return NULL;
}

static struct short_text path_of(int fd)
{
    struct short_text path;
    snprintf(path.text, sizeof(path.text), "/dev/fd/%d", fd);
    return path;
}

static struct usp_error *record_and_show(struct session *session, struct viewer *viewer,
                                         int *read_end)
{
    AUTO(subscription) *subscription = NULL;
    TRY(subscription_open(path_of(*read_end).text, &(struct subscription_options){0},
                          &subscription));
    auto_close(read_end);
    pthread_t thread;
    viewer->subscription = subscription;
    TRY(thread_start(&thread, "display", run_viewer, viewer));
    subscription = NULL;
    struct usp_error *error = session_wait(session);
    error_keep_first(&error, recorder_stop(session->recorder, session_impatience()));
    error_keep_first(&error, hub_close(session->hub));
    pthread_join(thread, NULL);
    error_keep_first(&viewer->error, error);
    return viewer->error;
}

static void free_setup(struct recorder_options *options)
{
    vector_free(&options->setup);
}

static struct usp_error *record_target(struct invocation *invocation)
{
    const struct top_arguments *arguments = invocation->arguments;
    char **command = invocation->operand_count ? invocation->operands : NULL;
    CLEANUP(free_setup)
    struct recorder_options options = {.command = {command, .prints_to_stderr = true}};
    TRY(record_options_for_recorder(&arguments->recording, &options));
    if (!command && !options.capture.cpus && !record_options_name_a_target(&arguments->recording))
        return error_new(USP_ERROR_USAGE,
                         "nothing to show; name a source such as unix:PATH or a command after --, "
                         "or use -p, -t, --cgroup or -a");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return error_system(errno, "cannot make a pipe");
    AUTO_CLOSE int read_end = ends[0], write_end = ends[1];
    struct session session = {.options = &arguments->recording};
    TRY(session_catch_signals(&session));
    options.command.ignored_signals = &session.ignored_signals;
    AUTO(hub) *hub = NULL;
    AUTO(recorder) *recorder = NULL;
    TRY(hub_new(&(struct hub_options){0}, &hub));
    TRY(hub_prepare(hub, path_of(write_end).text));
    auto_close(&write_end);
    TRY(recorder_start(&options, hub, &recorder));
    session.hub = hub;
    session.recorder = recorder;
    struct viewer viewer = {&arguments->display, command ? command[0] : "this machine"};
    struct usp_error *error = record_and_show(&session, &viewer, &read_end);
    session_finish_command(&session, false);
    invocation->exit_status = session.exit_status;
    return error;
}

static bool is_source(const char *word)
{
    if (!strcmp(word, "-") || starts_with(word, UNIX_PREFIX) || strstr(word, "://"))
        return true;
    struct stat status;
    if (stat(word, &status))
        return false;
    /* A folder may well have a command's name. */
    if (S_ISDIR(status.st_mode))
        return ends_with(word, ".data");
    return !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR);
}

static struct usp_error *run_top(struct invocation *invocation)
{
    if (invocation->operand_count == 1 && is_source(invocation->operands[0]))
        return follow_source(invocation, invocation->operands[0]);
    return record_target(invocation);
}

static const struct option_group top_groups[] = {
    {"Display", top_option_specs, offsetof(struct top_arguments, display)},
    RECORD_OPTION_GROUPS(struct top_arguments, recording),
    {"Source", source_option_specs, offsetof(struct top_arguments, source)},
    {"NATS", nats_option_specs, offsetof(struct top_arguments, nats)},
    {0},
};

DEFINE_COMMAND(top) = {
    .name = "top",
    .rank = 22,
    .summary = "show a live table of functions",
    .usage = "[OPTION].. [SOURCE | -- COMMAND..]",
    .description = "Samples a command or the targets, as record does, and writes no file. Or it "
                   "follows a SOURCE: the unix:PATH or nats://HOST/SUBJECT that a recorder has as "
                   "its -o, or - for standard input. Then -e chooses among the source's events.",
    .examples = "unspool top -p 4312\n"
                "unspool top -- make -j8\n"
                "unspool top unix:/tmp/live\n",
    .groups = top_groups,
    .arguments_size = sizeof(struct top_arguments),
    .run = run_top,
};
