#include <poll.h>
#include <sys/wait.h>

#include "api/arguments.h"
#include "base/arena.h"
#include "base/clock.h"
#include "control/server.h"
#include "control/status.h"
#include "control/verbs.h"

#define COMMAND_CHECK_MS 10
#define NOT_ENDED (-1)

struct usp_recorder {
    struct observer observer;
    struct arena texts;
    struct recorder_options options;
    struct control_server *control;
    struct hub *hub;
    struct recorder *recorder;
    int wait_status;
};

static void release(struct usp_recorder *recorder)
{
    control_server_stop(recorder->control);
    recorder_free(recorder->recorder);
    hub_free(recorder->hub);
    control_server_free(recorder->control);
    vector_free(&recorder->options.setup);
    arena_free(&recorder->texts);
    free(recorder);
}
DEFINE_AUTO(usp_recorder, release)

static struct usp_error *add_change(struct usp_recorder *recorder, struct change change)
{
    TRY_ALLOC(!change.text || (change.text = arena_strdup(&recorder->texts, change.text)));
    TRY_ALLOC(!change.target.path ||
              (change.target.path = arena_strdup(&recorder->texts, change.target.path)));
    TRY_ALLOC(vector_push(&recorder->options.setup, change));
    return NULL;
}

static struct usp_error *add_target(struct usp_recorder *recorder, struct target_name target)
{
    return add_change(recorder, (struct change){CHANGE_ADD_TARGET, .target = target});
}

static struct usp_error *read_setup(struct usp_recorder *recorder,
                                    const struct usp_recorder_options *given)
{
    for (const char *const *event = given->events; event && *event; event++)
        TRY(add_change(recorder, (struct change){CHANGE_ADD_EVENT, *event}));
    if (!recorder->options.setup.count)
        TRY(add_change(recorder,
                       (struct change){CHANGE_ADD_EVENT, given->off_cpu ? "cpu-clock" : NULL}));
    if (given->off_cpu)
        TRY(add_change(recorder, (struct change){CHANGE_ADD_EVENT, OFF_CPU_EVENT_NAME}));
    for (size_t i = 0; i < given->pid_count; i++) {
        if (!given->pids || given->pids[i] <= 0)
            return error_new(USP_ERROR_USAGE, "`pids` must hold `pid_count` numbers above 0");
        TRY(add_target(recorder, (struct target_name){TARGET_PID, given->pids[i]}));
    }
    if (given->cgroup)
        TRY(add_target(recorder, (struct target_name){TARGET_CGROUP, .path = given->cgroup}));
    if (given->all_processes)
        TRY(add_target(recorder, (struct target_name){TARGET_ALL}));
    return given->starts_paused ? add_change(recorder, (struct change){CHANGE_PAUSE}) : NULL;
}

static struct usp_error *read_command(struct usp_recorder *recorder, const char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    if (!count)
        return NULL;
    char **argv = arena_alloc(&recorder->texts, (count + 1) * sizeof(*argv));
    TRY_ALLOC(recorder->options.command.argv = argv);
    for (size_t i = 0; i < count; i++)
        TRY_ALLOC(argv[i] = arena_strdup(&recorder->texts, words[i]));
    return NULL;
}

static struct usp_error *read_unwinder(const char *name, enum unwinder *unwinder)
{
    for (*unwinder = UNWIND_AUTO; unwinder_names[*unwinder]; ++*unwinder)
        if (!name || !strcmp(name, unwinder_names[*unwinder]))
            return NULL;
    return error_new(USP_ERROR_USAGE,
                     "'%s' is no way to unwind; use auto, kernel, in-process, copy or fp", name);
}

static struct usp_error *read_options(struct usp_recorder *recorder,
                                      const struct usp_recorder_options *given)
{
    if (given->frequency && given->period)
        return error_new(USP_ERROR_USAGE, "set `frequency` or `period`, not both");
    if (!given->outputs || !given->outputs[0])
        return error_new(USP_ERROR_USAGE, "name at least one destination in `outputs`");
    recorder->observer = observer_for(given->notice, given->context);
    struct recorder_options *options = &recorder->options;
    *options = (struct recorder_options){
        .rate = {given->frequency, given->period},
        .is_controlled = given->is_controlled || given->control_socket,
        .level = SPOOL_DEFAULT_LEVEL,
        .capture.max_depth = given->max_depth,
        .binaries.observer = &recorder->observer,
        .names.observer = &recorder->observer,
        .observer = &recorder->observer,
    };
    TRY(read_symbol_policy(given->symbols, &options->names.policy));
    TRY(read_unwinder(given->unwind, &options->unwinder));
    TRY(read_command(recorder, given->command));
    return read_setup(recorder, given);
}

struct usp_error *usp_recorder_start(const struct usp_recorder_options *options,
                                     struct usp_recorder **recorder)
{
    REQUIRE(recorder);
    *recorder = NULL;
    struct usp_recorder_options own;
    TRY(READ_SIZED(own, options));
    AUTO(usp_recorder) *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made);
    made->wait_status = NOT_ENDED;
    TRY(read_options(made, &own));
    if (own.control_socket)
        TRY(control_server_new(own.control_socket, &made->control));
    TRY(hub_new(&(struct hub_options){.observer = &made->observer}, &made->hub));
    for (const char *const *output = own.outputs; *output; output++) {
        made->options.command.prints_to_stderr |= !strcmp(*output, "-");
        TRY(hub_prepare(made->hub, *output));
    }
    TRY(recorder_start(&made->options, made->hub, &made->recorder));
    struct usp_error *error =
        made->control ? control_server_start(made->control, made->recorder) : NULL;
    if (error) {
        recorder_cancel_command(made->recorder);
        return error;
    }
    *recorder = TAKE(made);
    return NULL;
}

struct usp_error *usp_recorder_control(struct usp_recorder *recorder, const char *request,
                                       struct usp_buffer *answer)
{
    REQUIRE(recorder);
    REQUIRE(request);
    AUTO_FREE char *line = strdup(request);
    TRY_ALLOC(line);
    CLEANUP(request_free) struct request parsed = {0};
    CLEANUP(buffer_free) struct buffer body = {0};
    TRY(request_parse(line, &parsed));
    if (parsed.changes.count)
        TRY(recorder_apply(recorder->recorder, parsed.changes.items, parsed.changes.count, &body));
    if (parsed.status)
        TRY(recorder_with_status(recorder->recorder,
                                 parsed.status == STATUS_AS_JSON ? status_as_json : status_as_text,
                                 &body));
    TRY(buffer_check(&body));
    TRY_ALLOC(!answer || !usp_buffer_write(answer, body.data, body.size));
    return NULL;
}

/* Also true if the program has waited for it, or ignores SIGCHLD. */
static bool has_command_ended(struct usp_recorder *recorder, pid_t command)
{
    return recorder->wait_status != NOT_ENDED ||
           waitpid(command, &recorder->wait_status, WNOHANG) != 0;
}

int usp_recorder_wait(struct usp_recorder *recorder, int timeout_ms)
{
    if (!recorder)
        return 1;
    uint64_t deadline = timeout_ms < 0 ? NO_DEADLINE : clock_now() + timeout_ms * NS_PER_MS;
    pid_t command = recorder_command(recorder->recorder);
    struct pollfd done = {recorder_done_fd(recorder->recorder), POLLIN};
    for (;;) {
        uint64_t left = deadline - MIN(deadline, clock_now());
        uint64_t longest = command ? COMMAND_CHECK_MS * NS_PER_MS : NS_PER_SECOND;
        struct timespec pause = timespec_of(MIN(left, longest));
        if ((command && has_command_ended(recorder, command)) || ppoll(&done, 1, &pause, NULL) > 0)
            return 1;
        if (!left)
            return 0;
    }
}

int32_t usp_recorder_command(const struct usp_recorder *recorder, int *wait_status)
{
    if (wait_status)
        *wait_status = recorder ? recorder->wait_status : NOT_ENDED;
    return recorder ? recorder_command(recorder->recorder) : 0;
}

struct usp_error *usp_recorder_close(struct usp_recorder *recorder)
{
    AUTO(usp_recorder) *owned = recorder;
    if (!owned)
        return NULL;
    control_server_stop(owned->control);
    struct usp_error *error = recorder_stop(owned->recorder, NULL);
    /* A destination's own failure says more than the one that it causes. */
    struct usp_error *first = hub_close(owned->hub);
    error_keep_first(&first, error);
    return first;
}
