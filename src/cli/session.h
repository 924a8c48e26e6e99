/* Runs a recorder from the terminal: signals, --delay, --duration, the command and the status line.
 */
#pragma once

#include "cli/record_options.h"

struct session {
    struct recorder *recorder;
    struct hub *hub;
    const struct record_options *options;
    bool dumps_on_signal; /* else SIGUSR2 rotates */
    bool shows_status;

    int wake_fd;
    sigset_t ignored_signals; /* before they were caught; for the command */
    uint64_t started;
    bool has_command_ended, is_interrupted;
    int exit_status; /* the command's */
};

/* Call before the recorder starts, so that no signal can cut a recording short. */
MUST_USE struct usp_error *session_catch_signals(struct session *session);
/* Returns when it is time to stop. */
MUST_USE struct usp_error *session_wait(struct session *session);
/* Set by a Ctrl-C after session_wait has returned. */
const atomic_bool *session_impatience(void);
/* Counts SIGINT, SIGTERM and SIGHUP. */
const atomic_uint *session_stop_signals(void);
/* Ends the command if the recording ended first, unless it ended by `has_failed`; then it waits. */
void session_finish_command(struct session *session, bool has_failed);
