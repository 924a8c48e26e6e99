/* One copy of a recording on its way into a descriptor. */
#pragma once

#include "spool/chunk.h"

struct copy_file {
    int fd;
    const char *name;          /* for messages */
    _Atomic uint64_t *written; /* grows by each write */
    struct copy_tally tally;
};

MUST_USE struct usp_error *copy_file_begin(struct copy_file *file);
MUST_USE struct usp_error *copy_file_put(struct copy_file *file, const struct chunk *chunk);
/* Writes the end chunk if the copy `is_whole`, and closes the descriptor. */
MUST_USE struct usp_error *copy_file_end(struct copy_file *file, bool is_whole);
