/* Starts the command to be recorded, and holds it before its exec until sampling is set up. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "base/error.h"

struct launch_options {
    char *const *argv;               /* NULL for no command */
    char *const *environment;        /* NULL for ours */
    bool prints_to_stderr;           /* the recording takes standard output */
    const sigset_t *ignored_signals; /* that the caller has since begun to catch; or NULL */
};

struct launch {
    const char *name;
    pid_t pid; /* 0 if there is no command */
    int channel;
};

#define NO_LAUNCH ((struct launch){.channel = -1})

/* `descriptors` is the limit on open files as it was before the recorder raised its own. */
MUST_USE struct usp_error *launch_hold(const struct launch_options *options,
                                       const struct rlimit *descriptors, struct launch *launch);
/* Returns once the exec has succeeded. The caller must then wait for the process or cancel it. */
MUST_USE struct usp_error *launch_release(struct launch *launch);
/* Ends the command of a start that has failed, held or not, and waits for it. */
void launch_cancel(struct launch *launch);
