#include "import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/io.h"

/* Lets perf write on while this process is not running. */
#define WANTED_PIPE_SIZE (1 << 20)

static bool becomes_readable(int fd, int milliseconds)
{
    struct pollfd input = {.fd = fd, .events = POLLIN};
    return poll(&input, 1, milliseconds) > 0;
}

static struct usp_error *tick_if_due(struct opened_input *opened)
{
    struct import_job *job = opened->job;
    uint64_t now = clock_now();
    if (now < opened->next_tick)
        return NULL;
    opened->next_tick = now + TICK_INTERVAL;
    if (opened->modified)
        observer_progress(job->options->observer, "importing", opened->bytes_read, opened->size);
    return job->tick ? job->tick(job->tick_context, !becomes_readable(opened->fd, 0)) : NULL;
}

static struct usp_error *read_raw(void *context, void *data, size_t size, size_t *got)
{
    struct opened_input *opened = context;
    *got = MIN(size, opened->sniffed.size);
    if (*got) {
        memcpy(data, opened->sniffed.data, *got);
        opened->sniffed = (struct bytes){opened->sniffed.data + *got, opened->sniffed.size - *got};
        return NULL;
    }
    while (!job_is_stopped(opened->job)) {
        TRY(tick_if_due(opened));
        if (!becomes_readable(opened->fd, TICK_INTERVAL / NS_PER_MS))
            continue;
        ssize_t count = read(opened->fd, data, size);
        if (count >= 0) {
            opened->bytes_read += *got = count;
            break;
        }
        if (errno != EINTR && errno != EAGAIN)
            return error_system(errno, "cannot read %s", opened->job->name);
    }
    return NULL;
}

static struct usp_error *open_descriptor(struct opened_input *opened, struct stat *status)
{
    const char *name = opened->job->name;
    if (opened->fd < 0)
        opened->fd = opened->owned_fd = open(name, O_RDONLY | O_CLOEXEC);
    if (opened->fd < 0 || fstat(opened->fd, status))
        return error_system(errno, "cannot open %s", name);
    if (!S_ISDIR(status->st_mode))
        return NULL;
    opened->folder = opened->fd;
    opened->owned_folder = opened->owned_fd;
    opened->fd = opened->owned_fd = openat(opened->folder, "data", O_RDONLY | O_CLOEXEC);
    if (opened->fd < 0 && errno == ENOENT)
        return error_new(USP_ERROR_FORMAT,
                         "%s is a folder, but not one that perf wrote: it has no file `data`",
                         name);
    if (opened->fd < 0 || fstat(opened->fd, status))
        return error_system(errno, "cannot open %s/data", name);
    return NULL;
}

struct usp_error *opened_input_open(struct opened_input *opened, const struct import_input *input,
                                    struct import_job *job)
{
    *opened = (struct opened_input){
        .stream = &opened->raw,
        .folder = -1,
        .fd = input->fd,
        .job = job,
        .owned_fd = -1,
        .owned_folder = -1,
        .copy_fd = -1,
        .sniffed = input->sniffed,
        .raw = {.read = read_raw, .context = opened},
    };
    struct stat status = {0};
    TRY(open_descriptor(opened, &status));
    off_t position = S_ISREG(status.st_mode) ? lseek(opened->fd, 0, SEEK_CUR) : -1;
    if (position >= (off_t)input->sniffed.size && position <= status.st_size) {
        opened->is_seekable = true;
        opened->start = position - input->sniffed.size;
        opened->size = status.st_size - opened->start;
        opened->modified = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
    } else if (S_ISFIFO(status.st_mode)) {
        fcntl(opened->fd, F_SETPIPE_SZ, WANTED_PIPE_SIZE);
    }
    bool is_complete = opened->is_seekable;
    for (size_t i = 0;; i++) {
        AUTO(decoder) *decoder = NULL;
        TRY(decoder_open(opened->stream, is_complete, job->name, &decoder));
        if (!decoder)
            return NULL;
        if (i == MAX_WRAPPINGS)
            return error_new(USP_ERROR_LIMIT,
                             "%s is compressed more than %d times over; decompress it first",
                             job->name, MAX_WRAPPINGS);
        opened->stream = decoder_output(opened->decoders[i] = TAKE(decoder));
        opened->is_seekable = false;
    }
}

void opened_input_close(struct opened_input *opened)
{
    for (size_t i = MAX_WRAPPINGS; i--;)
        decoder_free(opened->decoders[i]);
    byte_stream_free(&opened->raw);
    auto_close(&opened->owned_fd);
    auto_close(&opened->owned_folder);
    auto_close(&opened->copy_fd);
}

static int open_nameless_file(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    char *path;
    if (fd >= 0 || asprintf(&path, "%s/unspool-XXXXXX", folder) < 0)
        return fd;
    if ((fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    free(path);
    return fd;
}

struct usp_error *opened_input_make_seekable(struct opened_input *opened)
{
    if (opened->is_seekable)
        return NULL;
    /* /tmp is often kept in memory. */
    const char *folder = secure_getenv("TMPDIR");
    if (!folder || !*folder)
        folder = access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
    if ((opened->copy_fd = open_nameless_file(folder)) < 0)
        return error_system(errno, "cannot copy %s into %s (set TMPDIR to another folder)",
                            opened->job->name, folder);
    uint64_t size = 0;
    for (struct bytes piece; (piece = byte_stream_peek(opened->stream, 1)).size;) {
        TRY(write_all(opened->copy_fd, piece.data, piece.size, "a copy of the input in TMPDIR"));
        byte_stream_advance(opened->stream, piece.size);
        size += piece.size;
    }
    opened->is_seekable = true;
    opened->fd = opened->copy_fd;
    opened->start = 0;
    opened->size = size;
    return NULL;
}
