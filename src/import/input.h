/* Opens what is to be imported, and takes off its wrappings. */
#pragma once

#include "import/decoders.h"
#include "import/job.h"

#define MAX_WRAPPINGS 3

struct opened_input {
    struct byte_stream *stream; /* the contents */
    int folder;                 /* that `perf record --threads` or `--kcore` wrote, or -1 */
    /* Whether the contents are `size` bytes from `start` in `fd`, and can be read in any order. */
    bool is_seekable;
    int fd;
    uint64_t start, size;
    uint64_t modified; /* ns since 1970, or 0 for a pipe */

    struct import_job *job;
    int owned_fd, owned_folder, copy_fd;
    struct bytes sniffed;
    uint64_t bytes_read, next_tick;
    struct byte_stream raw;
    struct decoder *decoders[MAX_WRAPPINGS];
};

/* `opened` must stay where it is, and be closed also after an error. */
MUST_USE struct usp_error *opened_input_open(struct opened_input *opened,
                                             const struct import_input *input,
                                             struct import_job *job);
void opened_input_close(struct opened_input *opened);

/* Makes the input seekable, by copying what is left of its stream into a file with no name. */
MUST_USE struct usp_error *opened_input_make_seekable(struct opened_input *opened);
