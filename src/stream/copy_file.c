#include "stream/copy_file.h"

#include <errno.h>

#include "base/io.h"

static struct usp_error *put_bytes(struct copy_file *file, const void *data, size_t size)
{
    TRY(write_all(file->fd, data, size, file->name));
    *file->written += size;
    return NULL;
}

struct usp_error *copy_file_begin(struct copy_file *file)
{
    uint8_t header[SPOOL_FILE_HEADER_SIZE];
    copy_begin(&file->tally, header);
    return put_bytes(file, header, sizeof(header));
}

struct usp_error *copy_file_put(struct copy_file *file, const struct chunk *chunk)
{
    copy_count(&file->tally, chunk);
    return put_bytes(file, chunk->bytes, chunk->size);
}

struct usp_error *copy_file_end(struct copy_file *file, bool is_whole)
{
    if (is_whole) {
        AUTO(chunk) *end = NULL;
        TRY(copy_end(&file->tally, &end));
        TRY(put_bytes(file, end->bytes, end->size));
    }
    /* Network file systems report a full disk only here. */
    if (close(take_fd(&file->fd)) && errno != EINTR)
        return error_system(errno, "cannot write %s", file->name);
    return NULL;
}
