#include "cli/input.h"

#include <errno.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/quantity.h"
#include "cli/messages.h"
#include "import/import.h"

const struct option_spec input_option_specs[] = {
    {'i', "input", "FILE", "a recording, a perf.data or - (default " DEFAULT_RECORDING ")",
     add_word, offsetof(struct input_options, paths)},
    {0, "symfs", "FOLDER", "for a perf.data: look for its binaries under this folder too", set_text,
     offsetof(struct input_options, symfs)},
    {0, "kallsyms", "FILE", "for a perf.data: a copy of its machine's /proc/kallsyms", set_text,
     offsetof(struct input_options, kallsyms)},
    {'k', "vmlinux", "FILE", "for a perf.data: its machine's kernel image", set_text,
     offsetof(struct input_options, vmlinux)},
    {0},
};

static struct usp_error *import_into(struct input *input, const struct input_options *given,
                                     const struct import_input *file)
{
    struct import_options options = {
        .symbols = {.kallsyms = given->kallsyms, .vmlinux = given->vmlinux},
        .symfs = given->symfs,
        .level = 1,
        .observer = &terminal_observer,
    };
    input->has_imported = true;
    struct usp_error *error = import_run(file, &options, recording_sink(input->recording), NULL);
    if (usp_error_code(error) != USP_ERROR_DAMAGED)
        return error;
    error_keep_first(&input->import_damage, error);
    return NULL;
}

struct usp_error *input_open_path(const char *path, int *fd)
{
    bool is_stdin = !strcmp(path, "-");
    if (is_stdin && isatty(STDIN_FILENO))
        return error_new(USP_ERROR_USAGE, "standard input is a terminal; pipe a recording to it");
    *fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (*fd >= 0)
        return NULL;
    if (errno == ENOENT && !strcmp(path, DEFAULT_RECORDING))
        return error_new(USP_ERROR_NOT_FOUND, "there is no %s here; %s", path,
                         access("perf.data", F_OK)
                             ? "name a recording, or make one with unspool record"
                             : "to read perf.data, name it");
    if (errno == ENOENT && !strcmp(path, DEFAULT_RECORDING ".old"))
        return error_new(USP_ERROR_NOT_FOUND,
                         "there is no %s here; name the recordings, or record once more", path);
    return error_system(errno, "cannot open %s", path);
}

struct usp_error *input_add(struct input *input, const struct input_options *options,
                            const char *path)
{
    const char *name = strcmp(path, "-") != 0 ? path : "standard input";
    if (!input->recording)
        TRY_ALLOC(input->recording = recording_new());
    if (!input->file_count++)
        input->name = name;
    AUTO_CLOSE int fd = -1;
    TRY(input_open_path(path, &fd));
    uint8_t start[SPOOL_SNIFF_SIZE];
    struct bytes sniffed = {start, 0};
    struct stat status;
    if (fstat(fd, &status))
        return error_system(errno, "cannot read %s", name);
    if (S_ISREG(status.st_mode))
        TRY_ALLOC(vector_push(&input->files, status));
    bool is_folder = S_ISDIR(status.st_mode);
    if (!is_folder)
        TRY(read_full(fd, start, sizeof(start), &sniffed.size, name));
    if (is_folder || (sniffed.size && !is_spool_file(start, sniffed.size)))
        return import_into(input, options, &(struct import_input){name, fd, sniffed});
    if (options->symfs || options->kallsyms || options->vmlinux)
        say("%s is read with the names that it has; unspool symbolize adds others", name);
    return recording_add_fd(input->recording, fd, sniffed, name);
}

struct usp_error *input_open(struct input *input, const struct input_options *options,
                             const struct invocation *invocation)
{
    vector_each(path, &options->paths)
        TRY(input_add(input, options, *path));
    for (size_t i = 0; i < invocation->operand_count; i++)
        TRY(input_add(input, options, invocation->operands[i]));
    return input->file_count ? NULL : input_add(input, options, DEFAULT_RECORDING);
}

bool input_has_file(const struct input *input, const struct stat *file)
{
    vector_each(each, &input->files)
        if (each->st_dev == file->st_dev && each->st_ino == file->st_ino)
            return true;
    return false;
}

struct usp_error *input_select(struct input *input, const struct filter *filter)
{
    selection_free(TAKE(input->selection));
    return selection_new(input->recording, filter, &terminal_observer, &input->selection);
}

static void explain_emptiness(const struct input *input, const char *name)
{
    uint64_t stored = 0, idle = selection_counts(input->selection).idle;
    for (size_t i = 0; i < recording_event_count(input->recording); i++)
        stored += recording_event(input->recording, i)->stored_count;
    if (idle)
        say("all %s samples that match are of idle CPUs; --idle includes them",
            format_count(idle).text);
    else if (stored)
        say("no sample in %s matches the filters; unspool info shows what it holds", name);
    else
        say("%s has no samples", name);
}

void input_conclude(const struct input *input, struct invocation *invocation)
{
    const char *name = input->file_count > 1 ? "the input" : input->name;
    if (input->selection && !selection_counts(input->selection).taken)
        explain_emptiness(input, name);
    else if (input->selection && selection_counts(input->selection).idle)
        say("samples of idle CPUs were left out; --idle includes them");
    struct damage damage = recording_damage(input->recording);
    if (damage_found(&damage)) {
        CLEANUP(buffer_free) struct buffer text = {0};
        damage_describe(&damage, &text);
        say("%s: %s; the rest was read", name, buffer_text(&text));
    }
    if (input->import_damage)
        say("%s", usp_error_message(input->import_damage));
    if (damage_found(&damage) || input->import_damage)
        invocation->exit_status = EXIT_DAMAGED;
}

void input_close(struct input *input)
{
    selection_free(input->selection);
    recording_free(input->recording);
    usp_error_free(input->import_damage);
    vector_free(&input->files);
    *input = (struct input){0};
}
