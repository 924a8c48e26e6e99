#include "cli/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "base/io.h"
#include "base/quantity.h"
#include "cli/messages.h"
#include "pack/codec/codec.h"

/* The most that Linux allows by default. perf loses samples while a pipe is full. */
#define PIPE_SIZE (1 << 20)

static struct usp_error *set_threads(void *field, const char *text)
{
    uint64_t *threads = field;
    TRY(parse_count(text, threads));
    if (*threads < 1 || *threads > PACK_MAX_THREADS)
        return error_new(USP_ERROR_USAGE, "give a number from 1 to %d", PACK_MAX_THREADS);
    return NULL;
}

const struct option_spec transfer_option_specs[] = {
    {'i', "input", "FILE", "the same as the operand (default: standard input)", set_text,
     offsetof(struct transfer_options, input)},
    {'o', "output", "OUT", "where to write (default: standard output); an old OUT becomes OUT.old",
     set_text, offsetof(struct transfer_options, output)},
    {'j', "threads", "N", "how many blocks to work on at once (default: by the processors)",
     set_threads, offsetof(struct transfer_options, threads)},
    {0},
};

static bool is_standard_stream(const char *path)
{
    return !path || !strcmp(path, "-");
}

static struct usp_error *open_input(struct transfer *transfer, const char *path,
                                    struct stat *status)
{
    bool is_standard = is_standard_stream(path);
    const char *name = transfer->input_name = is_standard ? "standard input" : path;
    transfer->input = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                                  : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (transfer->input < 0 || fstat(transfer->input, status))
        return error_system(errno, "cannot open %s", name);
    if (S_ISDIR(status->st_mode))
        return error_new(USP_ERROR_USAGE, "%s is a folder; give its files one at a time", name);
    if (isatty(transfer->input))
        return error_new(USP_ERROR_USAGE, "%s is a terminal; name a file, or use a pipe", name);
    transfer->input_is_file = S_ISREG(status->st_mode);
    transfer->input_size = transfer->input_is_file ? status->st_size : 0;
    if (S_ISFIFO(status->st_mode) && fcntl(transfer->input, F_GETPIPE_SZ) < PIPE_SIZE)
        fcntl(transfer->input, F_SETPIPE_SZ, PIPE_SIZE);
    return NULL;
}

static struct usp_error *refuse_same_file(const struct transfer *transfer, const struct stat *input,
                                          const struct stat *output)
{
    if (S_ISREG(input->st_mode) && input->st_dev == output->st_dev &&
        input->st_ino == output->st_ino)
        return error_new(USP_ERROR_USAGE, "%s is the input too; write to another file",
                         transfer->output_name);
    return NULL;
}

static struct usp_error *make_output(struct transfer *transfer, const char *path,
                                     const struct stat *input)
{
    struct place *place = &transfer->place;
    TRY(place_open(path, place));
    TRY(place_open_special(place, true, &transfer->output));
    if (transfer->output >= 0)
        return NULL;
    struct stat existing;
    struct file_name name;
    if (!fstatat(place->folder, place->name, &existing, 0))
        TRY(refuse_same_file(transfer, input, &existing));
    TRY(place_check(place));
    if (fstatat(place->folder, place->name, &existing, AT_SYMLINK_NOFOLLOW))
        snprintf(name.text, sizeof(name.text), "%s", place->name);
    else
        snprintf(name.text, sizeof(name.text), "%.200s.partial-%d", place->name, getpid());
    TRY(place_create(place, name.text, &transfer->output));
    transfer->made = name;
    return NULL;
}

static struct usp_error *use_standard_output(struct transfer *transfer, const struct stat *input)
{
    struct stat status;
    transfer->output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (transfer->output < 0 || fstat(transfer->output, &status))
        return error_system(errno, "cannot write standard output");
    return refuse_same_file(transfer, input, &status);
}

struct usp_error *transfer_open(struct transfer *transfer, const struct transfer_options *options,
                                const struct invocation *invocation)
{
    if (invocation->operand_count + (options->input != NULL) > 1)
        return error_new(USP_ERROR_USAGE, "give one input; the output is named with -o");
    struct stat input;
    TRY(open_input(transfer, options->input ? options->input : invocation->operands[0], &input));
    /* /dev/stdout is a link, which must not be renamed when it leads to a file. */
    bool is_standard =
        is_standard_stream(options->output) || !strcmp(options->output, "/dev/stdout");
    transfer->output_name = is_standard ? "standard output" : options->output;
    TRY(is_standard ? use_standard_output(transfer, &input)
                    : make_output(transfer, options->output, &input));
    if (isatty(transfer->output))
        return error_new(USP_ERROR_USAGE,
                         "will not write binary data to a terminal; use -o OUT, or a pipe");
    return NULL;
}

void transfer_close(struct transfer *transfer)
{
    if (*transfer->made.text)
        unlinkat(transfer->place.folder, transfer->made.text, 0);
    auto_close(&transfer->input);
    auto_close(&transfer->output);
    place_close(&transfer->place);
}

bool transfer_wait(const struct transfer *transfer, int milliseconds)
{
    struct pollfd ready = {.fd = transfer->input, .events = POLLIN};
    return transfer->input_is_file || poll(&ready, 1, milliseconds) > 0;
}

struct usp_error *transfer_read(struct transfer *transfer, void *data, size_t size, size_t *got)
{
    ssize_t count;
    while ((count = read(transfer->input, data, size)) < 0) {
        if (errno != EINTR && errno != EAGAIN)
            return error_system(errno, "cannot read %s", transfer->input_name);
        transfer_wait(transfer, -1);
    }
    transfer->bytes_read += count;
    *got = count;
    return NULL;
}

struct usp_error *transfer_write(struct transfer *transfer, struct bytes bytes)
{
    TRY(write_all(transfer->output, bytes.data, bytes.size, transfer->output_name));
    transfer->bytes_written += bytes.size;
    return NULL;
}

static bool is_beside_existing_file(const struct transfer *transfer)
{
    return *transfer->made.text && strcmp(transfer->made.text, transfer->place.name) != 0;
}

struct usp_error *transfer_commit(struct transfer *transfer)
{
    /* A network file system may report a failed write only now. */
    if (close(take_fd(&transfer->output)) && errno != EINTR)
        return error_system(errno, "cannot write %s", transfer->output_name);
    if (is_beside_existing_file(transfer)) {
        AUTO_CLOSE int placeholder = -1;
        TRY(place_replace(&transfer->place, &placeholder));
        TRY(place_rename(&transfer->place, transfer->made.text, transfer->place.name));
    }
    *transfer->made.text = '\0';
    return NULL;
}

void transfer_keep(struct transfer *transfer)
{
    const struct place *place = &transfer->place;
    if (!*transfer->made.text || !transfer->bytes_written)
        return;
    say("what could be written is in %.*s%s%s", (int)(place->name - place->path), place->path,
        transfer->made.text,
        is_beside_existing_file(transfer) ? "; the existing file is unchanged" : "");
    *transfer->made.text = '\0';
}
