#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/suggestions.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/perf_advice.h"

static struct usp_error *find_command(const char *name, const struct command **found)
{
    struct suggestions suggestions = {.typed = name};
    for (const struct command *const *command = all_commands(); *command; command++) {
        *found = *command;
        if (!strcmp((*command)->name, name))
            return NULL;
        suggestions_offer(&suggestions, (*command)->name);
    }
    const char *advice = perf_command_advice(name);
    if (advice)
        return error_new(USP_ERROR_USAGE, "there is no command '%s'; %s", name, advice);
    CLEANUP(buffer_free) struct buffer hint = {0};
    suggestions_put(&suggestions, &hint);
    return error_new(USP_ERROR_USAGE, "there is no command '%s'%s", name,
                     hint.size ? buffer_text(&hint) : "; see unspool --help");
}

static struct usp_error *dispatch(int argc, char **argv, int *exit_status)
{
    const char *word = argv[0];
    const struct command *command;
    if (!strcmp(word, "--version") || !strcmp(word, "-v") || !strcmp(word, "version")) {
        printf("unspool %s\n", usp_version());
    } else if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0 &&
               strcmp(word, "help") != 0) {
        TRY(find_command(word, &command));
        TRY(command_run(command, argc, argv, exit_status));
    } else if (argc > 1) {
        TRY(find_command(argv[1], &command));
        print_command_help(command);
    } else {
        print_overview(stdout);
    }
    if (fflush(stdout) && errno != EPIPE)
        return error_system(errno, "cannot write to standard output");
    return NULL;
}

/* Or a recording would get the number of a closed one, and with it the messages. */
static void reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
            return;
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    int exit_status = EXIT_OK;
    AUTO(usp_error) *error = dispatch(argc - 1, argv + 1, &exit_status);
    status_clear();
    if (!error)
        return exit_status;
    say("%s", usp_error_message(error));
    switch (usp_error_code(error)) {
    case USP_ERROR_USAGE:
        return EXIT_USAGE;
    case USP_ERROR_DAMAGED:
        return EXIT_DAMAGED;
    default:
        return EXIT_ERROR;
    }
}
