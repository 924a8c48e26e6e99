/* The one input and the one output of pack and unpack. */
#pragma once

#include "cli/command.h"
#include "stream/place.h"

struct transfer_options {
    const char *input, *output;
    uint64_t threads;
};

/* Fills a struct transfer_options. */
extern const struct option_spec transfer_option_specs[];

struct transfer {
    int input, output;
    const char *input_name, *output_name;
    bool input_is_file;
    uint64_t input_size; /* of a file */
    uint64_t bytes_read, bytes_written;

    struct place place;
    /* The file made for the output, if any: under its own name, or beside one that exists. */
    struct file_name made;
};

#define NO_TRANSFER ((struct transfer){.input = -1, .output = -1, .place = NO_PLACE})

MUST_USE struct usp_error *transfer_open(struct transfer *transfer,
                                         const struct transfer_options *options,
                                         const struct invocation *invocation);
/* Removes the file made for the output, unless transfer_commit or transfer_keep was called. */
void transfer_close(struct transfer *transfer);

/* Whether a read would return at once, after waiting for up to `milliseconds`. */
bool transfer_wait(const struct transfer *transfer, int milliseconds);
/* Like read(2). */
MUST_USE struct usp_error *transfer_read(struct transfer *transfer, void *data, size_t size,
                                         size_t *got);
MUST_USE struct usp_error *transfer_write(struct transfer *transfer, struct bytes bytes);

/* After success: gives the output its name. A file that had the name becomes NAME.old. */
MUST_USE struct usp_error *transfer_commit(struct transfer *transfer);
/* After a failure: keeps what was written, without touching an existing file, and says where. */
void transfer_keep(struct transfer *transfer);
