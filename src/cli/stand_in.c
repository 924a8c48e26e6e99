#include "cli/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "cli/messages.h"
#include "import/import.h"
#include "spool/writer.h"
#include "stream/hub.h"

/* Reads the first bytes of a file or pipe, and leaves them there. */
static ssize_t peek(int fd, uint8_t start[SPOOL_SNIFF_SIZE])
{
    off_t offset = lseek(fd, 0, SEEK_CUR);
    if (offset >= 0)
        return pread(fd, start, SPOOL_SNIFF_SIZE, offset);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    ssize_t size = tee(fd, ends[1], SPOOL_SNIFF_SIZE, 0);
    close(ends[1]);
    if (size > 0)
        size = read(ends[0], start, size);
    close(ends[0]);
    return size;
}

static bool is_foreign(int fd)
{
    uint8_t start[SPOOL_SNIFF_SIZE];
    ssize_t size = peek(fd, start);
    return size > 0 && !is_spool_file(start, size);
}

/* Whoever opens the path next reports why that fails. */
static bool needs_import(const char *path)
{
    struct stat status;
    if (!strcmp(path, "-"))
        return is_foreign(STDIN_FILENO);
    if (stat(path, &status))
        return false;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && is_foreign(fd);
}

struct usp_error *stand_in_for(struct stand_in *stand_in, const struct symbol_options *symbols,
                               const char **path)
{
    if (!needs_import(*path))
        return NULL;
    if ((stand_in->fd = memfd_create("import", MFD_CLOEXEC)) < 0)
        return error_system(errno, "cannot import %s", *path);
    snprintf(stand_in->path, sizeof(stand_in->path), "/dev/fd/%d", stand_in->fd);
    AUTO(hub) *hub = NULL;
    TRY(hub_new(&(struct hub_options){0}, &hub));
    TRY(hub_prepare(hub, stand_in->path));
    TRY(hub_commit(hub));
    struct import_options options = {
        .symbols = symbol_options_for_symbolizer(symbols),
        .symfs = symbols->symfs,
        .use_debuginfod = symbols->use_debuginfod,
        .level = SPOOL_DEFAULT_LEVEL,
        .observer = &terminal_observer,
    };
    struct import_input input = {*path, .fd = -1};
    if (!strcmp(*path, "-"))
        input = (struct import_input){"standard input", STDIN_FILENO};
    AUTO(usp_error) *error = import_run(&input, &options, hub_sink(hub), NULL);
    *path = stand_in->path;
    if (!error)
        return hub_close(hub);
    if (usp_error_code(error) != USP_ERROR_DAMAGED)
        return TAKE(error);
    say("%s", usp_error_message(error));
    return hub_close_unfinished(hub);
}

void stand_in_close(struct stand_in *stand_in)
{
    auto_close(&stand_in->fd);
}
