/* The start of a perf.data, and the sections of one that is not a pipe's capture. */
#pragma once

#include "perfdata/records.h"

enum perf_mode {
    PERF_MODE_NONE, /* not a perf.data */
    PERF_MODE_PIPE, /* records follow PERF_PIPE_HEADER_SIZE bytes */
    PERF_MODE_FILE,
};

/* Needs PERF_PIPE_HEADER_SIZE bytes, or else all that there are. */
enum perf_mode perf_mode_of(struct bytes start, bool *big_endian);

struct perf_file {
    int fd;
    const char *name;
    uint64_t start, size; /* of the perf.data within `fd` */
    /* Found by perf_file_read_header. */
    uint64_t data_start, data_end; /* within `fd` */
    bool is_in_folder;             /* more records are in data.0, data.1 and so on */
};

/* Reads the events and the features. `header->big_endian` must be set. */
MUST_USE struct usp_error *perf_file_read_header(struct perf_file *file, struct perf_header *header,
                                                 const struct perf_visitor *visitor,
                                                 struct faults *faults);
