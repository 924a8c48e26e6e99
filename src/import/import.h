/* Turns other tools' profiles into chunks. The kind of input is recognised by its content. */
#pragma once

#include "base/observer.h"
#include "spool/chunk.h"
#include "symbols/symbolizer.h"

/* perf.data (file, pipe or folder), perf script text or folded stacks; also gzipped or packed. */
struct import_input {
    const char *name; /* for messages; the path to open if `fd` is negative */
    int fd;           /* stays open; may be a folder */
    /* What the caller has already read from `fd`. */
    struct bytes sniffed;
};

/* A zeroed one is valid. */
struct import_options {
    struct symbolizer_options symbols; /* the import fills in `kernel_text` and `observer` */
    const char *symfs;                 /* or NULL */
    bool use_debuginfod;
    int level;             /* zstd's; 0 stores without compression */
    unsigned thread_count; /* 0 for one a processor */
    /* Once true, the import ends as if its input had been cut there. May be NULL. */
    const atomic_bool *stop;
    const struct observer *observer;
};

struct import_summary {
    const char *format; /* "perf.data", "perf script text" or "folded stacks" */
    uint64_t samples, lost;
    uint64_t stacks[STACK_STATUS_COUNT];
};

/*
 * Puts the chunks of one source into `sink`, at least every second, and returns when the input
 * has ended. The caller writes the file header and the end chunk. `summary` may be NULL.
 * After USP_ERROR_DAMAGED the sink has all that was readable. USP_ERROR_FORMAT means that the
 * input is of no known kind, and then the sink has nothing.
 */
MUST_USE struct usp_error *import_run(const struct import_input *input,
                                      const struct import_options *options, struct chunk_sink *sink,
                                      struct import_summary *summary);
