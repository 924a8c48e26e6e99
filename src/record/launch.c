#include "record/launch.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define EXIT_NOT_RUN 127

/* The parent has threads, so nothing here may allocate. */
__attribute__((noreturn)) static void run_when_told(const struct launch_options *options,
                                                    const struct rlimit *descriptors, int channel)
{
    sigset_t none;
    sigemptyset(&none);
    setrlimit(RLIMIT_NOFILE, descriptors);
    for (int number = 1; options->ignored_signals && number < NSIG; number++)
        if (sigismember(options->ignored_signals, number) == 1)
            sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    if (options->prints_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    char go;
    if (TEMP_FAILURE_RETRY(read(channel, &go, sizeof(go))) == sizeof(go)) {
        sigprocmask(SIG_SETMASK, &none, NULL);
        execvpe(options->argv[0], options->argv, options->environment ?: environ);
        int number = errno;
        send(channel, &number, sizeof(number), MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_RUN);
}

struct usp_error *launch_hold(const struct launch_options *options,
                              const struct rlimit *descriptors, struct launch *launch)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_system(errno, "cannot start %s", options->argv[0]);
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_system(errno, "cannot start %s", options->argv[0]);
    if (!pid) {
        close(ours);
        run_when_told(options, descriptors, theirs);
    }
    *launch = (struct launch){options->argv[0], pid, take_fd(&ours)};
    return NULL;
}

struct usp_error *launch_release(struct launch *launch)
{
    int number;
    if (send(launch->channel, "", 1, MSG_NOSIGNAL) != 1)
        return error_system(errno, "cannot start %s", launch->name);
    if (TEMP_FAILURE_RETRY(read(launch->channel, &number, sizeof(number))) != sizeof(number)) {
        auto_close(&launch->channel);
        return NULL;
    }
    if (number == ENOENT && !strchr(launch->name, '/'))
        return error_new(USP_ERROR_NOT_FOUND,
                         "there is no command '%s' in PATH; for one in this "
                         "folder, write ./%s",
                         launch->name, launch->name);
    if (number == ENOENT && !access(launch->name, F_OK))
        return error_new(USP_ERROR_NOT_FOUND,
                         "cannot run %s: its interpreter is missing; see its #! line, or ldd",
                         launch->name);
    return error_system(number, "cannot run %s%s", launch->name,
                        number == EACCES ? " (is it a program, and chmod +x?)" : "");
}

void launch_cancel(struct launch *launch)
{
    if (!launch->pid)
        return;
    auto_close(&launch->channel);
    /* It has had no time to do work worth saving, and may have inherited an ignored SIGTERM. */
    kill(launch->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(launch->pid, NULL, 0));
    launch->pid = 0;
}
