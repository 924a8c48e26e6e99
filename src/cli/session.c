#include "cli/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/messages.h"

#define STATUS_INTERVAL (500 * NS_PER_MS)
/* How long a command has to end by itself after Ctrl-C, and then after SIGTERM. */
#define INTERRUPT_GRACE (200 * NS_PER_MS)
#define TERMINATION_GRACE (3 * NS_PER_SECOND)
#define SIGNALLED_STATUS 128

static int wake_fd = -1;
static atomic_bool wants_stop, wants_cut;
static atomic_uint stop_signals;

static bool asks_to_stop(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP;
}

static void on_signal(int number)
{
    int saved = errno;
    if (number == SIGUSR2)
        wants_cut = true;
    if (asks_to_stop(number)) {
        wants_stop = true;
        stop_signals++;
    }
    eventfd_write(wake_fd, 1);
    errno = saved;
}

struct usp_error *session_catch_signals(struct session *session)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR2, SIGCHLD, SIGPIPE, SIGXFSZ};
    if ((session->wake_fd = wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_system(errno, "cannot make an eventfd");
    for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
        /* Ctrl-C must get out of opening a FIFO that has no reader. */
        int restart = asks_to_stop(caught[i]) ? 0 : SA_RESTART;
        struct sigaction former,
            action = {.sa_handler = on_signal, .sa_flags = restart | SA_NOCLDSTOP};
        sigaction(caught[i], NULL, &former);
        if (former.sa_handler == SIG_IGN)
            sigaddset(&session->ignored_signals, caught[i]);
        /* Under nohup, the recorder and its command both outlive the terminal. */
        if (former.sa_handler != SIG_IGN || (caught[i] != SIGHUP && caught[i] != SIGPIPE))
            sigaction(caught[i], &action, NULL);
    }
    return NULL;
}

const atomic_bool *session_impatience(void)
{
    return &wants_stop;
}

const atomic_uint *session_stop_signals(void)
{
    return &stop_signals;
}

static bool has_command_ended(struct session *session)
{
    int status;
    pid_t command = recorder_command(session->recorder);
    if (command && !session->has_command_ended && waitpid(command, &status, WNOHANG) == command) {
        session->has_command_ended = true;
        session->exit_status =
            WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_STATUS + WTERMSIG(status);
    }
    return session->has_command_ended;
}

/* True if `other_fd` has become readable. */
static bool sleep_until(const struct session *session, int other_fd, uint64_t deadline)
{
    struct pollfd watched[] = {{session->wake_fd, POLLIN}, {other_fd, POLLIN}};
    struct timespec left = timespec_of(deadline - MIN(deadline, clock_now()));
    ppoll(watched, ARRAY_SIZE(watched), deadline == NO_DEADLINE ? NULL : &left, NULL);
    eventfd_read(session->wake_fd, &(eventfd_t){0});
    return watched[1].revents;
}

static void show_status(const struct session *session)
{
    struct tally tally = recorder_tally(session->recorder);
    status_show("recording: %.0f s, %s samples, %s lost, %s; Ctrl-C stops",
                (double)(clock_now() - session->started) / NS_PER_SECOND,
                format_count(tally.samples).text, format_count(tally_lost_samples(&tally)).text,
                format_size(hub_size(session->hub)).text);
}

static void cut_on_signal(const struct session *session)
{
    CLEANUP(buffer_free) struct buffer report = {0};
    struct change change = {session->dumps_on_signal ? CHANGE_DUMP : CHANGE_ROTATE};
    AUTO(usp_error) *error = recorder_apply(session->recorder, &change, 1, &report);
    if (error)
        say("%s", usp_error_message(error));
    else if (report.size)
        say("wrote %.*s", (int)report.size - 1, buffer_text(&report));
}

struct usp_error *session_wait(struct session *session)
{
    const struct record_options *options = session->options;
    session->started = clock_now();
    uint64_t resumption = options->delay ? session->started + options->delay : NO_DEADLINE;
    uint64_t end =
        options->duration ? session->started + options->delay + options->duration : NO_DEADLINE;
    for (bool is_done = false; !is_done && !has_command_ended(session) && clock_now() < end;) {
        if ((session->is_interrupted = atomic_exchange(&wants_stop, false)))
            break;
        if (atomic_exchange(&wants_cut, false))
            cut_on_signal(session);
        if (clock_now() >= resumption) {
            resumption = NO_DEADLINE;
            TRY(recorder_apply(session->recorder, &(struct change){CHANGE_RESUME}, 1, NULL));
        }
        uint64_t next_status = session->shows_status ? clock_now() + STATUS_INTERVAL : NO_DEADLINE;
        is_done = sleep_until(session, recorder_done_fd(session->recorder),
                              MIN(MIN(resumption, end), next_status));
        if (clock_now() >= next_status)
            show_status(session);
    }
    wants_stop = false;
    status_clear();
    return NULL;
}

static bool await_command(struct session *session, uint64_t deadline)
{
    while (!has_command_ended(session) && clock_now() < deadline &&
           !atomic_exchange(&wants_stop, false))
        sleep_until(session, -1, deadline);
    return session->has_command_ended;
}

void session_finish_command(struct session *session, bool has_failed)
{
    pid_t command = recorder_command(session->recorder);
    uint64_t grace = session->is_interrupted ? INTERRUPT_GRACE : 0;
    if (!command ||
        await_command(session, has_failed && !grace ? NO_DEADLINE : clock_now() + grace))
        return;
    kill(command, SIGTERM);
    kill(command, SIGCONT); /* in case it is stopped */
    if (!await_command(session, clock_now() + TERMINATION_GRACE))
        say("the command, process %d, is still running after SIGTERM", command);
    session->exit_status = 0;
}
