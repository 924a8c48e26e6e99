/* Usage: describe-commands FOLDER STAMP. Fills FOLDER as PREFIX/share is laid out. */
#include "describe.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"

/* Empties `text`. */
PRINTF_LIKE(2, 3) static struct usp_error *save(struct buffer *text, const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&path, format, arguments);
    va_end(arguments);
    char *name = (char *)buffer_text(&path);
    TRY(buffer_check(&path));
    TRY(buffer_check(text));
    for (char *slash = name; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(name, 0777);
    }
    AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_system(errno, "cannot write %s", name);
    TRY(write_all(fd, text->data, text->size, name));
    text->size = 0;
    return NULL;
}

static struct usp_error *describe(const char *folder, const char *stamp)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    put_overview_page(&text);
    TRY(save(&text, "%s/man/man1/unspool.1", folder));
    for (const struct command *const *command = all_commands(); *command; command++) {
        put_command_page(&text, *command);
        TRY(save(&text, "%s/man/man1/unspool-%s.1", folder, (*command)->name));
    }
    put_bash_completion(&text);
    TRY(save(&text, "%s/bash-completion/completions/unspool", folder));
    put_zsh_completion(&text);
    TRY(save(&text, "%s/zsh/site-functions/_unspool", folder));
    return save(&text, "%s", stamp);
}

int main(int argc, char **argv)
{
    AUTO(usp_error) *error = argc == 3
                                 ? describe(argv[1], argv[2])
                                 : error_new(USP_ERROR_USAGE, "name a folder and a stamp file");
    if (error)
        fprintf(stderr, "describe-commands: %s\n", usp_error_message(error));
    return error ? EXIT_ERROR : EXIT_OK;
}
