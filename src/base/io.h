/* Reads and writes that finish the job. `name` is for messages. */
#pragma once

#include "base/buffer.h"

MUST_USE struct usp_error *write_all(int fd, const void *data, size_t size, const char *name);
/* `*got` is less than `size` only at the end of the input. */
MUST_USE struct usp_error *read_full(int fd, void *data, size_t size, size_t *got,
                                     const char *name);
/* False unless all `size` bytes at `offset` were read. */
MUST_USE bool read_at(int fd, void *data, size_t size, uint64_t offset);
/* Appends a whole file of modest size, such as one in /proc or /sys. */
MUST_USE struct usp_error *read_file(struct buffer *contents, const char *path_format, ...)
    PRINTF_LIKE(2, 3);
/* The decimal number that a file starts with, or `fallback`. */
long read_number(long fallback, const char *path_format, ...) PRINTF_LIKE(2, 3);
